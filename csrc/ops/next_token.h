// Selects each row's next token among the allowed tokens, by argmax or by sampling.
#pragma once

#include "../random.h"

namespace umt {

template <class scalar_t>
struct NextToken {
  const scalar_t* logits;    // [batch_size, vocab_size]
  const uint8_t* allowed;    // [language_count, vocab_size]
  const int64_t* languages;  // [batch_size]
  const int64_t* ids;        // [batch_size]
  const int64_t* seed;
  int64_t* tokens;  // [batch_size]
  int language_count, vocab_size, step;
  float temperature;  // 0 selects the argmax
  UMT_PARAMETERS(logits, allowed, languages, ids, seed, tokens, language_count, vocab_size, step, temperature)

  static constexpr int kBlockSize = 1024;
  UMT_HOST_DEVICE int get_workspace_words() const { return 0; }

  template <class Group>
  UMT_HOST_DEVICE void operator()(Group group, int64_t row, void*) const {
    const scalar_t* logit = logits + row * vocab_size;
    const uint8_t* is_allowed = allowed + clamp_index(languages[row], language_count) * vocab_size;
    const auto get_score = [&](int i) {
      const float value = load(logit, i);
      return is_allowed[i] ? value : -INFINITY;
    };
    const float max_score = group.max(vocab_size, get_score);
    int token = -group.max(vocab_size, [&](int i) { return get_score(i) == max_score ? -i : 1 - vocab_size; });

    if (temperature > 0) {
      const float inverse_temperature = 1 / temperature;
      const auto sum_exp = [&](int first, int count) {
        return group.sum(
            count, [&](int i) { return exp_nonpositive((get_score(first + i) - max_score) * inverse_temperature); });
      };
      // Bisects the cumulative distribution, which costs two passes and no storage.
      float threshold = Random::from_seed(*seed).fold_in(ids[row]).uniform(step) * sum_exp(0, vocab_size);
      int first = 0;
      for (int count = vocab_size; count > 1;) {
        const int half = count / 2;
        const float lower_sum = sum_exp(first, half);
        const bool is_upper = threshold >= lower_sum;
        threshold -= is_upper ? lower_sum : 0;
        first += is_upper ? half : 0;
        count = is_upper ? count - half : half;
      }
      if (is_allowed[first]) token = first;  // rounding can overshoot the last allowed token
    }
    if (group.is_leader()) tokens[row] = token;
  }
};

}  // namespace umt
