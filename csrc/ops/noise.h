// Whole-word noise and masking. Each word gets a random sort key, which determines the output.
#pragma once

#include "../random.h"

namespace umt {

// Padded sentences, and the table that marks word boundaries.
struct SentenceBatch {
  const int64_t* tokens;     // [batch_size, seq_len]
  const int64_t* ids;        // [batch_size] a row's random numbers depend only on its id and the seed
  const int64_t* languages;  // [batch_size]
  const bool* word_starts;   // [language_count, vocab_size]
  const int64_t* seed;
  int seq_len, language_count, vocab_size;
  UMT_PARAMETERS(tokens, ids, languages, word_starts, seed, seq_len, language_count, vocab_size)

  static constexpr int32_t kNoWord = -1, kMaxKey = INT32_MAX;

  UMT_HOST_DEVICE Random get_random(int64_t row) const { return Random::from_seed(*seed).fold_in(ids[row]); }

  // Writes each token's word index (kNoWord for a delimiter) and returns the word count.
  template <class Group>
  UMT_HOST_DEVICE int assign_word_indices(Group group, int64_t row, int32_t* word_indices) const {
    if (group.is_leader()) {
      const bool* starts = word_starts + clamp_index(languages[row], language_count) * vocab_size;
      for (int i = 0, count = 0; i < seq_len; ++i) {
        const int64_t token = tokens[row * seq_len + i];
        const bool is_text = token > kEos;
        count += is_text && (i == 0 || word_indices[i - 1] == kNoWord || starts[clamp_index(token, vocab_size)]);
        word_indices[i] = is_text ? count - 1 : kNoWord;
      }
    }
    group.sync();
    return group.max(seq_len, [&](int i) { return word_indices[i]; }) + 1;
  }
};

// Returns the position of element i after a stable sort by `sort_keys`.
UMT_HOST_DEVICE int get_stable_rank(const int32_t* sort_keys, int n, int i) {
  int rank = 0;
  for (int j = 0; j < n; ++j) rank += (sort_keys[j] < sort_keys[i]) | ((sort_keys[j] == sort_keys[i]) & (j < i));
  return rank;
}

// Denoising noise: shuffles words within a window, drops words and replaces words with the mask.
struct Noise {
  SentenceBatch batch;
  int64_t* noisy;      // [batch_size, seq_len]
  int shuffle_window;  // in units of 1 / kKeyScale words
  float drop_probability, blank_probability;
  UMT_PARAMETERS(batch, noisy, shuffle_window, drop_probability, blank_probability)

  static constexpr int kBlockSize = 64, kKeyScale = 1024;
  UMT_HOST_DEVICE int get_workspace_words() const { return 2 * batch.seq_len; }

  template <class Group>
  UMT_HOST_DEVICE void operator()(Group group, int64_t row, void* workspace) const {
    const int seq_len = batch.seq_len;
    int32_t* word_indices = static_cast<int32_t*>(workspace);
    int32_t* sort_keys = word_indices + seq_len;
    const int word_count = batch.assign_word_indices(group, row, word_indices);
    const Random random = batch.get_random(row);
    const Random shuffle_random = random.fold_in(0), drop_random = random.fold_in(1), blank_random = random.fold_in(2);

    const int kept_count =
        group.sum(word_count, [&](int w) { return int{drop_random.uniform(w) >= drop_probability}; });
    const int forced_word = kept_count > 0 ? word_count : random.fold_in(3).randint(0, word_count);
    group.parallel_for(seq_len, [&](int i) {
      const int w = word_indices[i];
      const bool is_kept = w != batch.kNoWord && (drop_random.uniform(w) >= drop_probability || w == forced_word);
      sort_keys[i] =
          is_kept ? w * kKeyScale + static_cast<int32_t>(shuffle_random.randint(w, shuffle_window)) : batch.kMaxKey;
    });
    group.sync();

    const int length = group.sum(seq_len, [&](int i) { return int{sort_keys[i] != batch.kMaxKey}; });
    group.parallel_for(seq_len, [&](int i) {
      const int position = get_stable_rank(sort_keys, seq_len, i);
      const int64_t token = blank_random.uniform(word_indices[i]) < blank_probability ? batch.vocab_size - 1
                                                                                      : batch.tokens[row * seq_len + i];
      noisy[row * seq_len + position] = position < length ? token : position == length ? kEos : kPad;
    });
  }
};

// Masked LM: selects `mask_fraction` of each row, of which 80% is masked, 10% replaced and 10% kept.
// Selecting a count, rather than sampling each token independently, bounds the output size.
struct Mask {
  SentenceBatch batch;
  int64_t* masked;     // [batch_size, seq_len]
  int64_t* positions;  // [batch_size, capacity] selected positions, then zeros
  int64_t* targets;    // [batch_size, capacity] original tokens at `positions`, then padding
  int capacity;
  int mask_fraction;  // in units of 1 / kFractionScale
  UMT_PARAMETERS(batch, masked, positions, targets, capacity, mask_fraction)

  static constexpr int kBlockSize = 256, kFractionScale = 1 << 16;
  UMT_HOST_DEVICE int get_workspace_words() const { return 2 * batch.seq_len; }

  template <class Group>
  UMT_HOST_DEVICE void operator()(Group group, int64_t row, void* workspace) const {
    const int seq_len = batch.seq_len;
    int32_t* word_indices = static_cast<int32_t*>(workspace);
    int32_t* sort_keys = word_indices + seq_len;
    batch.assign_word_indices(group, row, word_indices);
    const Random random = batch.get_random(row);
    const Random order_random = random.fold_in(0), action_random = random.fold_in(1),
                 replacement_random = random.fold_in(2);
    // The low bits contain the word index, so that keys of different words are distinct.
    group.parallel_for(seq_len, [&](int i) {
      sort_keys[i] = word_indices[i] == batch.kNoWord
                         ? batch.kMaxKey
                         : (order_random.random_bits(word_indices[i]) >> 6 << 12) | word_indices[i];
    });
    group.parallel_for(capacity, [&](int slot) {
      positions[row * capacity + slot] = 0;
      targets[row * capacity + slot] = kPad;
    });
    group.sync();

    // Selects words in key order while a word's midpoint is within the token budget.
    const int length = group.sum(seq_len, [&](int i) { return int{sort_keys[i] != batch.kMaxKey}; });
    const int budget = length * mask_fraction + random.fold_in(3).randint(0, kFractionScale) - kFractionScale / 2;
    group.parallel_for(seq_len, [&](int i) {
      int preceding_count = 0, word_length = 0;
      for (int j = 0; j < seq_len; ++j) {
        preceding_count += sort_keys[j] < sort_keys[i];
        word_length += sort_keys[j] == sort_keys[i];
      }
      int64_t token = batch.tokens[row * seq_len + i];
      if (sort_keys[i] != batch.kMaxKey && (2 * preceding_count + word_length) * (kFractionScale / 2) <= budget &&
          preceding_count + word_length <= capacity) {
        const int slot = get_stable_rank(sort_keys, seq_len, i);
        positions[row * capacity + slot] = i;
        targets[row * capacity + slot] = token;
        const int action = action_random.randint(word_indices[i], 10);
        if (action < 8) token = batch.vocab_size - 1;
        if (action == 8) token = kFirstSubword + replacement_random.randint(i, batch.vocab_size - 1 - kFirstSubword);
      }
      masked[row * seq_len + i] = token;
    });
  }
};

}  // namespace umt
