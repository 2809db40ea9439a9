// The top-k allowed tokens of each row and their log-probabilities, computed from the logits.
#pragma once

#include "../kernel.h"

namespace umt {

template <class scalar_t>
struct TopTokens {
  const scalar_t* logits;  // [batch_size, vocab_size]
  const uint8_t* allowed;  // [vocab_size]
  int64_t* tokens;         // [batch_size, k] descending by score; ties by ascending id
  float* scores;           // [batch_size, k] -inf beyond the number of allowed tokens
  float* eos_scores;       // [batch_size] log-probability of the EOS, even if it is not allowed
  int vocab_size, k;
  UMT_PARAMETERS(logits, allowed, tokens, scores, eos_scores, vocab_size, k)

  static constexpr int kBlockSize = 512;
  UMT_HOST_DEVICE int get_workspace_words() const { return 0; }

  template <class Group>
  UMT_HOST_DEVICE void operator()(Group group, int64_t row, void*) const {
    const scalar_t* logit = logits + row * vocab_size;
    const float max_logit = group.max(vocab_size, [&](int i) { return load(logit, i); });
    const float log_sum_exp =
        max_logit + logf(group.sum(vocab_size, [&](int i) { return exp_nonpositive(load(logit, i) - max_logit); }));
    if (group.is_leader()) eos_scores[row] = load(logit, clamp_index(kEos, vocab_size)) - log_sum_exp;

    // One vectorized pass per rank is faster than a heap for typical beam sizes.
    float previous_logit = INFINITY;
    int previous_token = -1;
    for (int rank = 0; rank < k; ++rank) {
      const auto get_remaining_logit = [&](int i) {
        const float value = load(logit, i);
        return (allowed[i] != 0) & ((value < previous_logit) | ((value == previous_logit) & (i > previous_token)))
                   ? value
                   : -INFINITY;
      };
      const float next_logit = group.max(vocab_size, get_remaining_logit);
      previous_token =
          -group.max(vocab_size, [&](int i) { return get_remaining_logit(i) == next_logit ? -i : 1 - vocab_size; });
      previous_logit = next_logit;
      if (group.is_leader()) tokens[row * k + rank] = previous_token, scores[row * k + rank] = next_logit - log_sum_exp;
    }
  }
};

}  // namespace umt
