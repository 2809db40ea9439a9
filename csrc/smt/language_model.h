// Scores words under a back-off n-gram model.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

namespace umt {

constexpr int kMaxOrder = 7;

inline uint64_t extend_hash(uint64_t hash, uint64_t value) {
  hash = (hash ^ (value + 1)) * 0x9e3779b97f4a7c15;
  return (hash ^ (hash >> 32)) | uint64_t{1} << 63;  // never 0, which marks a free slot
}

// An open-addressing hash table whose keys are 64-bit hashes of word sequences.
template <class Value>
class HashTable {
 public:
  explicit HashTable(size_t count) {
    size_t size = 2;
    while (size < count + count / 2 + 1) size *= 2;
    slots_.resize(size);
  }

  Value& operator[](uint64_t key) {
    Slot& slot = slots_[find_slot(key)];
    slot.key = key;
    return slot.value;
  }

  const Value* find(uint64_t key) const {
    const Slot& slot = slots_[find_slot(key)];
    return slot.key ? &slot.value : nullptr;
  }

  void prefetch(uint64_t key) const { __builtin_prefetch(&slots_[key & (slots_.size() - 1)]); }

 private:
  struct Slot {
    uint64_t key = 0;
    Value value{};
  };

  size_t find_slot(uint64_t key) const {
    size_t index = key & (slots_.size() - 1);
    while (slots_[index].key && slots_[index].key != key) index = (index + 1) & (slots_.size() - 1);
    return index;
  }

  std::vector<Slot> slots_;
};

// The longest suffix of the history that is an n-gram of the model, most recent word first.
struct LanguageModelState {
  int length = 0;
  int32_t words[kMaxOrder - 1];
  float backoffs[kMaxOrder - 1];
};

class LanguageModel {
 public:
  static constexpr int32_t kUnknown = 0, kStart = 1, kEnd = 2;

  LanguageModel(int order, size_t count) : order_(order), entries_(count) {}

  // A NaN `log_probability` marks an n-gram that exists only as a suffix of longer n-grams.
  void add(const int32_t* words, int length, float log_probability, float backoff) {
    uint64_t hash = 0;
    for (int i = length - 1; i >= 0; --i) hash = extend_hash(hash, words[i]);
    entries_[hash] = {log_probability, backoff};
  }

  LanguageModelState get_initial_state() const {
    LanguageModelState state;
    score(state, kStart);
    return state;
  }

  // Returns the log-probability of `word`, and advances `state` past it.
  float score(LanguageModelState& state, int32_t word) const {
    uint64_t hashes[kMaxOrder] = {extend_hash(0, word)};
    for (int i = 0; i < state.length; ++i) {
      entries_.prefetch(hashes[i + 1] = extend_hash(hashes[i], state.words[i]));
    }
    LanguageModelState next;
    float total = 0;
    int matched_index = -1;
    for (int i = 0; i <= state.length; ++i) {
      const Entry* entry = entries_.find(hashes[i]);
      if (!entry) break;
      if (!std::isnan(entry->log_probability)) total = entry->log_probability, matched_index = i;
      if (i + 1 < order_) {
        next.words[i] = i ? state.words[i - 1] : word;
        next.backoffs[next.length++] = entry->backoff;
      }
    }
    if (matched_index < 0) return word == kUnknown ? -INFINITY : score(state, kUnknown);
    for (int i = matched_index; i < state.length; ++i) total += state.backoffs[i];
    state = next;
    return total;
  }

 private:
  struct Entry {
    float log_probability, backoff;
  };

  int order_;
  HashTable<Entry> entries_;
};

}  // namespace umt
