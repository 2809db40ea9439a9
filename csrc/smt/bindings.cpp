// The phrase-based decoder, over NumPy arrays.
#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <exception>
#include <memory>
#include <stdexcept>
#include <string>

#include "search.h"

namespace py = pybind11;

namespace umt {
namespace {

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;
using Sentences = std::vector<std::vector<int32_t>>;

void require(bool condition, const std::string& message) {
  if (!condition) throw std::invalid_argument(message);
}

void require_positive(const std::string& name, int value) {
  require(value > 0, name + " must be positive, not " + std::to_string(value));
}

std::unique_ptr<LanguageModel> build_language_model(const std::vector<Array<int32_t>>& ngrams,
                                                    const std::vector<Array<float>>& values) {
  const int order = ngrams.size();
  require(order >= 1 && order <= kMaxOrder && values.size() == ngrams.size(),
          "ngrams and values must have the same length, between 1 and 7, not " + std::to_string(order) + " and " +
              std::to_string(values.size()));
  size_t count = 0;
  for (int n = 0; n < order; ++n) {
    require(ngrams[n].ndim() == 2 && ngrams[n].shape(1) == n + 1 && values[n].size() == 2 * ngrams[n].shape(0),
            "ngrams and values of order " + std::to_string(n + 1) + " must have shapes [count, order] and [count, 2]");
    count += ngrams[n].shape(0);
  }
  auto model = std::make_unique<LanguageModel>(order, count);
  for (int n = 0; n < order; ++n) {
    const float* value = values[n].data();
    for (py::ssize_t row = 0; row < ngrams[n].shape(0); ++row) {
      model->add(ngrams[n].data() + row * (n + 1), n + 1, value[2 * row], value[2 * row + 1]);
    }
  }
  return model;
}

std::vector<float> score_words(const LanguageModel& model, const std::vector<int32_t>& words) {
  LanguageModelState state = model.get_initial_state();
  std::vector<float> scores;
  for (const int32_t word : words) scores.push_back(model.score(state, word));
  return scores;
}

class Decoder {
 public:
  Decoder(const LanguageModel& model, Array<int32_t> sources, Array<int64_t> ends, Array<int32_t> targets,
          Array<int32_t> entries, Array<float> scores)
      : targets_(targets), entries_(entries), scores_(scores) {
    const int64_t target_count = targets.size() / kMaxPhraseLength;
    require(sources.size() == ends.size() * kMaxPhraseLength && scores.size() == entries.size() * kTableScoreCount,
            "sources must have shape [len(ends), 5] and scores must have shape [len(entries), 4]");
    const auto all_satisfy = [](const auto& array, auto condition) {
      return std::all_of(array.data(), array.data() + array.size(), condition);
    };
    require(all_satisfy(ends, [&](int64_t end) { return end >= 0 && end <= entries.size(); }) &&
                std::is_sorted(ends.data(), ends.data() + ends.size()),
            "ends must be non-decreasing and in the range [0, " + std::to_string(entries.size()) + "]");
    require(all_satisfy(entries, [&](int32_t target) { return target >= 0 && target < target_count; }),
            "entries must be target phrase indices in the range [0, " + std::to_string(target_count) + ")");
    require(all_satisfy(scores, [](float score) { return std::isfinite(score); }), "scores must be finite");
    table_ = std::make_unique<PhraseTable>(as_phrases(sources), ends.data(), ends.size(), as_phrases(targets_),
                                           target_count, entries_.data(), scores_.data(), model);
  }

  // Returns the n-best list of each sentence, as pairs of target words and feature values.
  auto decode(const Sentences& sentences, const Sentences& copy_ids, const Features& weights, int beam_size,
              int max_options, int distortion_limit, int n_best, int thread_count) const {
    require_positive("beam_size", beam_size);
    require_positive("max_options", max_options);
    require_positive("n_best", n_best);
    require_positive("thread_count", thread_count);
    require(distortion_limit >= 0 && distortion_limit <= kMaxDistortion,
            "distortion_limit must be between 0 and 32, not " + std::to_string(distortion_limit));
    require(std::equal(sentences.begin(), sentences.end(), copy_ids.begin(), copy_ids.end(),
                       [](const auto& a, const auto& b) { return a.size() == b.size(); }),
            "copy_ids must have one id for each word of sentences");
    require(std::all_of(weights.begin(), weights.end(), [](float weight) { return std::abs(weight) < 1e6; }),
            "weights must be finite, with absolute values below 1e6");
    const SearchConfig config{weights, beam_size, max_options, distortion_limit, n_best};
    std::vector<std::vector<std::pair<std::vector<int32_t>, Features>>> results(sentences.size());
    std::exception_ptr error;
    py::gil_scoped_release release;
#pragma omp parallel for schedule(dynamic, 4) num_threads(thread_count)
    for (size_t i = 0; i < sentences.size(); ++i) {
      try {
        Search search(*table_, config, sentences[i].data(), copy_ids[i].data(), sentences[i].size());
        for (Translation& translation : search.decode())
          results[i].emplace_back(std::move(translation.words), translation.features);
      } catch (...) {  // an exception must not propagate out of an OpenMP region
#pragma omp critical
        error = std::current_exception();
      }
    }
    if (error) std::rethrow_exception(error);
    return results;
  }

 private:
  static const Phrase* as_phrases(const Array<int32_t>& words) { return reinterpret_cast<const Phrase*>(words.data()); }

  Array<int32_t> targets_, entries_;
  Array<float> scores_;
  std::unique_ptr<PhraseTable> table_;
};

}  // namespace

void bind_smt(py::module_& module) {
  py::class_<LanguageModel>(module, "LanguageModel")
      .def(py::init(&build_language_model))
      .def("score_words", &score_words);
  py::class_<Decoder>(module, "Decoder")
      .def(py::init<const LanguageModel&, Array<int32_t>, Array<int64_t>, Array<int32_t>, Array<int32_t>,
                    Array<float>>(),
           py::keep_alive<1, 2>())
      .def("decode", &Decoder::decode);
}

}  // namespace umt
