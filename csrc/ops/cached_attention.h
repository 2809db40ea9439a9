// Attention of one new token per hypothesis over a KV cache. The cache is indexed through `slots`,
// so beam search reorders indices and never copies keys or values.
#pragma once

#include "../kernel.h"

namespace umt {

template <class scalar_t>
struct CachedAttention {
  const scalar_t* projected;  // [batch_size, embed_dim] queries; 3 * embed_dim columns if has_new_key
  scalar_t* cache;            // [capacity, 2 * embed_dim] keys, then values
  const int64_t* slots;       // [batch_size, max_length] the cache row of each position
  const int64_t* lengths;     // [batch_size] positions in use, the new one included
  scalar_t* output;           // [batch_size, embed_dim]
  int64_t capacity;
  int max_length, head_count, head_dim;
  bool has_new_key;
  float scale;
  UMT_PARAMETERS(projected, cache, slots, lengths, output, capacity, max_length, head_count, head_dim, has_new_key,
                 scale)

  static constexpr int kBlockSize = 128;
  UMT_HOST_DEVICE int get_workspace_words() const { return 2 * max_length + 2 * head_dim; }

  template <class Group>
  UMT_HOST_DEVICE void operator()(Group group, int64_t work_index, void* workspace) const {
    const int64_t row = work_index / head_count;
    const int embed_dim = head_count * head_dim, column = work_index % head_count * head_dim;
    const int length = clamp_index(lengths[row] - 1, max_length) + 1;
    float* weight = static_cast<float*>(workspace);
    float* query = weight + max_length;
    float* total = query + head_dim;
    int32_t* slot = reinterpret_cast<int32_t*>(total + head_dim);
    const auto get_key = [&](int t) { return cache + int64_t{slot[t]} * 2 * embed_dim + column; };

    const scalar_t* projection = projected + row * embed_dim * (has_new_key ? 3 : 1) + column;
    group.parallel_for(length, [&](int t) { slot[t] = clamp_index(slots[row * max_length + t], capacity); });
    group.parallel_for(head_dim, [&](int d) { query[d] = load(projection, d) * scale; });
    group.sync();
    if (has_new_key) {
      scalar_t* new_entry = get_key(length - 1);
      group.parallel_for(head_dim, [&](int d) {
        const scalar_t new_key = projection[embed_dim + d], new_value = projection[2 * embed_dim + d];
        new_entry[d] = new_key, new_entry[embed_dim + d] = new_value;
      });
      group.sync();
    }

    group.gemv(length, head_dim, get_key, query, weight);
    group.sync();
    const float max_score = group.max(length, [&](int t) { return weight[t]; });
    const float sum_exp = group.sum(length, [&](int t) { return weight[t] = exp_nonpositive(weight[t] - max_score); });
    group.sync();

    group.weighted_sum(length, head_dim, [&](int t) { return get_key(t) + embed_dim; }, weight, total);
    group.parallel_for(head_dim, [&](int d) { store(output, row * embed_dim + column + d, total[d] / sum_exp); });
  }
};

}  // namespace umt
