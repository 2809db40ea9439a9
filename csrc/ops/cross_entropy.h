// Label-smoothed cross-entropy that overwrites the logits with their gradient, so that the largest
// tensor of a training step is allocated once and never converted to float32.
#pragma once

#include "../kernel.h"

namespace umt {

template <class scalar_t>
struct CrossEntropy {
  scalar_t* logits;        // [token_count, vocab_size]
  const int64_t* targets;  // [token_count]
  const float* weights;    // [token_count]
  float* statistics;       // [token_count, 3] smoothed loss, negative log-likelihood, is correct
  int vocab_size;
  float smoothing;
  UMT_PARAMETERS(logits, targets, weights, statistics, vocab_size, smoothing)

  static constexpr int kBlockSize = 1024;
  UMT_HOST_DEVICE int get_workspace_words() const { return 0; }

  template <class Group>
  UMT_HOST_DEVICE void operator()(Group group, int64_t row, void*) const {
    scalar_t* logit = logits + row * vocab_size;
    const int target = clamp_index(targets[row], vocab_size);
    const float target_logit = load(logit, target);
    const float max_logit = group.max(vocab_size, [&](int i) { return load(logit, i); });
    const float sum_exp = group.sum(vocab_size, [&](int i) { return exp_nonpositive(load(logit, i) - max_logit); });
    const float mean = group.sum(vocab_size, [&](int i) { return load(logit, i); }) / vocab_size;
    const float weight = weights[row], scale = weight / sum_exp;
    const float uniform_weight = weight * smoothing / vocab_size, target_weight = weight * (1 - smoothing);
    group.parallel_for(vocab_size, [&](int i) {
      const float expected = uniform_weight + target_weight * (i == target);
      store(logit, i, exp_nonpositive(load_readonly(logit, i) - max_logit) * scale - expected);
    });
    if (group.is_leader()) {
      const float log_sum_exp = max_logit + logf(sum_exp);
      statistics[3 * row] = log_sum_exp - (1 - smoothing) * target_logit - smoothing * mean;
      statistics[3 * row + 1] = log_sum_exp - target_logit;
      statistics[3 * row + 2] = target_logit == max_logit;
    }
  }
};

}  // namespace umt
