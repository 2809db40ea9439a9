// Looks up the translation options of a source span in a phrase table.
#pragma once

#include <algorithm>
#include <array>

#include "language_model.h"

namespace umt {

constexpr int kMaxPhraseLength = 5, kTableScoreCount = 4;
enum Feature { kLanguageModel = kTableScoreCount, kDistortion, kWordPenalty, kPhrasePenalty, kFeatureCount };
using Features = std::array<float, kFeatureCount>;

struct Phrase {
  int32_t words[kMaxPhraseLength];  // padded with -1

  int length() const { return std::find(words, words + kMaxPhraseLength, -1) - words; }
};

struct TranslationOption {
  Phrase target;
  const float* scores;  // kTableScoreCount values, or null for a copied word
  float local_score;    // weighted sum of the context-independent features
  float estimate;       // local_score plus the weighted context-free language model score
};

// Does not own its arrays. Entries must be sorted by source phrase.
class PhraseTable {
 public:
  PhraseTable(const Phrase* sources, const int64_t* ends, int64_t source_count, const Phrase* targets,
              int64_t target_count, const int32_t* entries, const float* scores, const LanguageModel& model)
      : ranges_(source_count), targets_(targets), entries_(entries), scores_(scores), model_(model) {
    for (int64_t source = 0; source < source_count; ++source) {
      uint64_t hash = 0;
      for (int i = 0; i < sources[source].length(); ++i) hash = extend_hash(hash, sources[source].words[i]);
      ranges_[hash] = {source ? ends[source - 1] : 0, ends[source]};
    }
    isolated_scores_.resize(target_count);
    for (int64_t target = 0; target < target_count; ++target)
      isolated_scores_[target] = score_in_isolation(targets[target]);
  }

  const LanguageModel& get_model() const { return model_; }

  // Returns up to `max_count` options, descending by estimate. An unknown single word yields `copy_id`.
  std::vector<TranslationOption> find_options(const int32_t* words, int length, int32_t copy_id,
                                              const Features& weights, size_t max_count) const {
    uint64_t hash = 0;
    for (int i = 0; i < length; ++i) hash = extend_hash(hash, words[i]);
    std::vector<TranslationOption> results;
    const auto add_option = [&](const Phrase& target, const float* scores, float isolated_score) {
      float local_score = weights[kWordPenalty] * target.length() + weights[kPhrasePenalty];
      for (int i = 0; scores && i < kTableScoreCount; ++i) local_score += weights[i] * scores[i];
      results.push_back({target, scores, local_score, local_score + weights[kLanguageModel] * isolated_score});
    };
    if (const Range* range = ranges_.find(hash)) {
      results.reserve(range->end - range->first);
      for (int64_t entry = range->first; entry < range->end; ++entry) {
        add_option(targets_[entries_[entry]], scores_ + entry * kTableScoreCount, isolated_scores_[entries_[entry]]);
      }
    }
    if (results.empty() && length == 1) {
      const Phrase copied_phrase{{copy_id, -1, -1, -1, -1}};
      add_option(copied_phrase, nullptr, score_in_isolation(copied_phrase));
    }
    const auto end = results.begin() + std::min(max_count, results.size());
    std::partial_sort(results.begin(), end, results.end(),
                      [](const TranslationOption& a, const TranslationOption& b) { return a.estimate > b.estimate; });
    results.erase(end, results.end());
    return results;
  }

 private:
  struct Range {
    int64_t first, end;
  };

  float score_in_isolation(const Phrase& phrase) const {
    LanguageModelState state;
    float total = 0;
    for (int i = 0; i < phrase.length(); ++i) total += model_.score(state, phrase.words[i]);
    return total;
  }

  HashTable<Range> ranges_;
  const Phrase* targets_;
  const int32_t* entries_;
  const float* scores_;
  const LanguageModel& model_;
  std::vector<float> isolated_scores_;
};

}  // namespace umt
