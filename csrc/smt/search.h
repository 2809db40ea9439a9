// Beam search over one sentence, with a stack for each number of source words covered.
#pragma once

#include <queue>
#include <set>

#include "phrase_table.h"

namespace umt {

constexpr int kMaxDistortion = 32;

struct SearchConfig {
  Features weights;
  int beam_size;         // hypotheses generated per stack
  int max_options;       // translation options per source span
  int distortion_limit;  // maximum jump; also bounds a phrase's end relative to the first gap
  int n_best;            // number of distinct translations to return
};

struct Translation {
  std::vector<int32_t> words;  // -1 - i denotes a copy of source word i
  Features features{};
};

class Search {
 public:
  Search(const PhraseTable& table, const SearchConfig& config, const int32_t* words, const int32_t* copy_ids,
         int length)
      : model_(table.get_model()), config_(config), length_(length), options_(size_t{kMaxPhraseLength} * length) {
    for (int start = 0; start < length; ++start) {
      for (int size = 1; size <= std::min(kMaxPhraseLength, length - start); ++size) {
        options_[get_span_index(start, size)] =
            table.find_options(words + start, size, copy_ids[start], config.weights, config.max_options);
      }
    }
    compute_future_scores();
  }

  std::vector<Translation> decode() {
    hypotheses_.push_back({model_.get_initial_state()});
    stacks_.assign(length_ + 1, {});
    stacks_[0] = {0};
    for (int covered = 1; covered <= length_; ++covered) fill_stack(covered);
    return extract_n_best();
  }

 private:
  // All words before `first_gap` are covered, as is word first_gap + i for each set bit i of `window_bits`.
  struct Coverage {
    int first_gap = 0;
    uint64_t window_bits = 0;
  };

  struct Hypothesis {
    LanguageModelState state;
    Coverage coverage{};
    int start = 0, end = 0;  // of the last source phrase
    const TranslationOption* option = nullptr;
    int previous = -1;
    int next_recombined = -1;  // next-best hypothesis with the same state, for the n-best list
    float score = 0, language_model_score = 0;
  };

  struct Candidate {
    float priority, base_score;  // with and without the option's estimate
    int previous, start, size, rank;

    bool operator<(const Candidate& other) const { return priority < other.priority; }
  };

  size_t get_span_index(int start, int size) const { return size_t{kMaxPhraseLength} * start + size - 1; }

  static Coverage extend_coverage(Coverage coverage, int start, int size) {
    const uint64_t bits = coverage.window_bits | ((uint64_t{1} << size) - 1) << (start - coverage.first_gap);
    const int prefix_length = __builtin_ctzll(~bits);
    return {coverage.first_gap + prefix_length, bits >> prefix_length};
  }

  // Computes the best context-free score of each gap up to distortion_limit words and of each sentence suffix.
  void compute_future_scores() {
    gap_scores_.assign(length_ + 1, {});
    suffix_scores_.assign(length_ + 1, 0);
    for (int start = length_ - 1; start >= 0; --start) {
      std::fill(gap_scores_[start].begin() + 1, gap_scores_[start].end(), suffix_scores_[start] = -INFINITY);
      for (int size = 1; size <= std::min(kMaxPhraseLength, length_ - start); ++size) {
        if (options_[get_span_index(start, size)].empty()) continue;
        const float first = options_[get_span_index(start, size)][0].estimate;
        suffix_scores_[start] = std::max(suffix_scores_[start], first + suffix_scores_[start + size]);
        for (int gap_length = size; gap_length <= std::min(config_.distortion_limit, length_ - start); ++gap_length) {
          gap_scores_[start][gap_length] =
              std::max(gap_scores_[start][gap_length], first + gap_scores_[start + size][gap_length - size]);
        }
      }
    }
  }

  float get_future_score(Coverage coverage, int end) const {
    float total = coverage.first_gap < length_ ? -config_.weights[kDistortion] * std::abs(end - coverage.first_gap) : 0;
    auto [index, bits] = coverage;
    while (bits) {
      const int gap_length = __builtin_ctzll(bits), covered = __builtin_ctzll(~(bits >> gap_length));
      total += gap_scores_[index][gap_length];
      index += gap_length + covered;
      bits >>= gap_length + covered;
    }
    return total + suffix_scores_[index];
  }

  // Expands candidates in order of estimated score, so that only the best need language model queries.
  void fill_stack(int covered) {
    queue_.clear();
    for (int size = 1; size <= std::min(kMaxPhraseLength, covered); ++size) {
      for (const int previous : stacks_[covered - size]) enqueue_extensions(previous, size);
    }
    std::make_heap(queue_.begin(), queue_.end());
    state_hashes_.clear();
    while (!queue_.empty() && static_cast<int>(state_hashes_.size()) < config_.beam_size) {
      std::pop_heap(queue_.begin(), queue_.end());
      Candidate& candidate = queue_.back();
      const std::vector<TranslationOption>& options = options_[get_span_index(candidate.start, candidate.size)];
      hypotheses_.push_back(extend_hypothesis(candidate, options[candidate.rank]));
      state_hashes_.emplace_back(hash_state(hypotheses_.back()), hypotheses_.size() - 1);
      if (++candidate.rank == static_cast<int>(options.size())) {
        queue_.pop_back();
      } else {
        candidate.priority = candidate.base_score + options[candidate.rank].estimate;
        std::push_heap(queue_.begin(), queue_.end());
      }
    }
    recombine(stacks_[covered]);
  }

  void enqueue_extensions(int previous, int size) {
    const Hypothesis& parent = hypotheses_[previous];
    const auto [first_gap, window_bits] = parent.coverage;
    const int last = std::min(std::max(first_gap, first_gap + config_.distortion_limit - size), length_ - size);
    for (int start = first_gap; start <= last; ++start) {
      const int jump = std::abs(start - parent.end);
      const std::vector<TranslationOption>& options = options_[get_span_index(start, size)];
      if (options.empty() || jump > config_.distortion_limit || (window_bits >> (start - first_gap)) % (1 << size))
        continue;
      const float base_score = parent.score - config_.weights[kDistortion] * jump +
                               get_future_score(extend_coverage(parent.coverage, start, size), start + size);
      queue_.push_back({base_score + options[0].estimate, base_score, previous, start, size, 0});
    }
  }

  Hypothesis extend_hypothesis(const Candidate& candidate, const TranslationOption& option) const {
    const Hypothesis& parent = hypotheses_[candidate.previous];
    Hypothesis next{parent.state,    extend_coverage(parent.coverage, candidate.start, candidate.size),
                    candidate.start, candidate.start + candidate.size,
                    &option,         candidate.previous};
    for (int i = 0; i < option.target.length(); ++i) {
      next.language_model_score += model_.score(next.state, option.target.words[i]);
    }
    if (next.coverage.first_gap == length_) next.language_model_score += model_.score(next.state, LanguageModel::kEnd);
    next.score = parent.score + option.local_score + config_.weights[kLanguageModel] * next.language_model_score -
                 config_.weights[kDistortion] * std::abs(next.start - parent.end);
    return next;
  }

  static uint64_t hash_state(const Hypothesis& hypothesis) {
    uint64_t hash = extend_hash(extend_hash(0, hypothesis.coverage.first_gap), hypothesis.coverage.window_bits);
    hash = extend_hash(hash, hypothesis.end);
    for (int i = 0; i < hypothesis.state.length; ++i) hash = extend_hash(hash, hypothesis.state.words[i]);
    return hash;
  }

  void recombine(std::vector<int>& stack) {
    std::sort(state_hashes_.begin(), state_hashes_.end(), [&](const auto& a, const auto& b) {
      return a.first != b.first ? a.first < b.first : hypotheses_[a.second].score > hypotheses_[b.second].score;
    });
    for (size_t i = 0; i < state_hashes_.size(); ++i) {
      if (i && state_hashes_[i - 1].first == state_hashes_[i].first) {
        hypotheses_[state_hashes_[i - 1].second].next_recombined = state_hashes_[i].second;
      } else {
        stack.push_back(state_hashes_[i].second);
      }
    }
  }

  // Best-first search backward from the last stack. A hypothesis's score is the exact maximum over its
  // prefixes, so complete paths are found in descending order of score.
  std::vector<Translation> extract_n_best() const {
    struct PathNode {
      int hypothesis, successor;
    };
    std::vector<PathNode> nodes;
    std::priority_queue<std::pair<double, int>> frontier;
    const auto enqueue_paths = [&](int best_index, int successor, double score) {
      for (int index = best_index; index >= 0; index = config_.n_best > 1 ? hypotheses_[index].next_recombined : -1) {
        frontier.emplace(score + (double{hypotheses_[index].score} - hypotheses_[best_index].score), nodes.size());
        nodes.push_back({index, successor});
      }
    };
    for (const int last : stacks_[length_]) enqueue_paths(last, -1, hypotheses_[last].score);

    std::vector<Translation> results;
    std::set<std::vector<int32_t>> seen;
    // Many paths yield the same words, so the number of paths examined is bounded.
    for (int64_t remaining_paths = int64_t{20} * config_.n_best; remaining_paths && !frontier.empty();) {
      const auto [score, node] = frontier.top();
      frontier.pop();
      if (nodes[node].hypothesis != 0) {
        enqueue_paths(hypotheses_[nodes[node].hypothesis].previous, node, score);
        continue;
      }
      --remaining_paths;
      Translation translation;
      for (int index = nodes[node].successor, end = 0; index >= 0; index = nodes[index].successor) {
        append_phrase(hypotheses_[nodes[index].hypothesis], end, translation);
      }
      if (seen.insert(translation.words).second) results.push_back(std::move(translation));
      if (static_cast<int>(results.size()) == config_.n_best) break;
    }
    return results;
  }

  static void append_phrase(const Hypothesis& hypothesis, int& end, Translation& translation) {
    const TranslationOption& option = *hypothesis.option;
    for (int i = 0; i < option.target.length(); ++i) {
      translation.words.push_back(option.scores ? option.target.words[i] : -1 - hypothesis.start);
    }
    for (int i = 0; option.scores && i < kTableScoreCount; ++i) translation.features[i] += option.scores[i];
    translation.features[kLanguageModel] += hypothesis.language_model_score;
    translation.features[kDistortion] -= std::abs(hypothesis.start - end);
    translation.features[kWordPenalty] += option.target.length();
    translation.features[kPhrasePenalty] += 1;
    end = hypothesis.end;
  }

  const LanguageModel& model_;
  const SearchConfig& config_;
  const int length_;
  std::vector<std::vector<TranslationOption>> options_;
  std::vector<std::array<float, kMaxDistortion + 1>> gap_scores_;
  std::vector<float> suffix_scores_;
  std::vector<Hypothesis> hypotheses_;
  std::vector<std::vector<int>> stacks_;
  std::vector<Candidate> queue_;
  std::vector<std::pair<uint64_t, int>> state_hashes_;
};

}  // namespace umt
