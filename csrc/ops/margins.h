// The ratio margin of each sentence pair, with nearest neighbors taken from the same batch.
#pragma once

#include "../kernel.h"

namespace umt {

struct BatchMargins {
  const float* cosines;      // [batch_size, batch_size] source-target cosine similarities
  const int64_t* group_ids;  // [batch_size] neighbors must have the same group id
  float* margins;            // [batch_size]
  int batch_size, k;
  float min_denominator;
  UMT_PARAMETERS(cosines, group_ids, margins, batch_size, k, min_denominator)

  static constexpr int kBlockSize = 128;
  UMT_HOST_DEVICE int get_workspace_words() const { return 0; }

  template <class Group>
  UMT_HOST_DEVICE void operator()(Group group, int64_t row, void*) const {
    const float source_mean = compute_top_k_mean(group, row, cosines + row * batch_size, 1);
    const float target_mean = compute_top_k_mean(group, row, cosines + row, batch_size);
    if (group.is_leader())
      margins[row] = cosines[row * batch_size + row] / fmaxf((source_mean + target_mean) / 2, min_denominator);
  }

  template <class Group>
  UMT_HOST_DEVICE float compute_top_k_mean(Group group, int64_t row, const float* values, int64_t stride) const {
    const auto get_value = [&](int i) { return group_ids[i] == group_ids[row] ? values[i * stride] : -INFINITY; };
    float total = 0, previous_max = INFINITY;
    int selected_count = 0;
    while (selected_count < k) {
      const float maximum =
          group.max(batch_size, [&](int i) { return get_value(i) < previous_max ? get_value(i) : -INFINITY; });
      if (maximum == -INFINITY) break;
      const int tie_count = group.sum(batch_size, [&](int i) { return int{get_value(i) == maximum}; });
      const int count = tie_count < k - selected_count ? tie_count : k - selected_count;
      total += maximum * count, selected_count += count, previous_max = maximum;
    }
    return total / selected_count;
  }
};

}  // namespace umt
