// Converts decoder output to source sentences for training, and computes quality statistics.
#pragma once

#include "../kernel.h"

namespace umt {

struct BackTranslationBatch {
  const int64_t* generated;      // [batch_size, step_count] arbitrary after a row's first EOS
  const int64_t* max_lengths;    // [batch_size] maximum number of tokens before the EOS
  const int64_t* originals;      // [batch_size, seq_len] the sentences that were translated
  const int64_t* languages;      // [batch_size, 2] input language, output language
  const int32_t* unigram_costs;  // [language_count, vocab_size] fixed-point negative log-probabilities
  int64_t* sources;              // [batch_size, step_count + 1]
  int64_t* statistics;           // [batch_size, 3] length, copied token count, wrong-language flag
  int step_count, seq_len, language_count, vocab_size;
  UMT_PARAMETERS(generated, max_lengths, originals, languages, unigram_costs, sources, statistics, step_count, seq_len,
                 language_count, vocab_size)

  static constexpr int kBlockSize = 64;
  UMT_HOST_DEVICE int get_workspace_words() const { return 0; }

  template <class Group>
  UMT_HOST_DEVICE void operator()(Group group, int64_t row, void*) const {
    const int64_t* output = generated + row * step_count;
    const int64_t* original = originals + row * seq_len;
    const int max_length = clamp_index(max_lengths[row], step_count + 1);
    const int length =
        -group.max(max_length + 1, [&](int i) { return i == max_length || output[i] == kEos ? -i : -max_length; });
    group.parallel_for(step_count + 1, [&](int i) {
      sources[row * (step_count + 1) + i] = i < length ? output[i] : i == length ? kEos : kPad;
    });

    const int copied_count = group.sum(length, [&](int i) {
      int is_copied = 0;
      for (int j = 0; j < seq_len; ++j) is_copied |= original[j] == output[i];
      return is_copied;
    });
    const int32_t* input_costs = unigram_costs + clamp_index(languages[2 * row], language_count) * vocab_size;
    const int32_t* output_costs = unigram_costs + clamp_index(languages[2 * row + 1], language_count) * vocab_size;
    const int32_t cost_difference = group.sum(length, [&](int i) {
      return output_costs[clamp_index(output[i], vocab_size)] - input_costs[clamp_index(output[i], vocab_size)];
    });
    if (group.is_leader()) {
      statistics[3 * row] = length;
      statistics[3 * row + 1] = copied_count;
      statistics[3 * row + 2] = cost_difference > 0;
    }
  }
};

}  // namespace umt
