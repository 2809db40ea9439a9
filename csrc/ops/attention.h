// Attention over whole sentences, with each head held in the workspace. PyTorch's kernels target long
// sequences: on a CPU they call BLAS for each small head, and on a GPU their tiles are mostly padding.
#pragma once

#include "../tile.h"

namespace umt {

// The tiles of one head, for m queries and n keys of dimension d.
template <class MmaBackend>
struct HeadWorkspace {
  using Operand = typename MmaBackend::Operand;
  Tile<Operand> query, key, value, grad_output, weights;
  Tile<float> scores;
  float* temporary;
  int64_t word_count;

  UMT_HOST_DEVICE HeadWorkspace(void* workspace, int m, int n, int d, bool is_backward) {
    TileAllocator<MmaBackend> allocator(workspace);
    query = allocator.template allocate<Operand>(m, d);
    key = allocator.template allocate<Operand>(n, d);
    value = allocator.template allocate<Operand>(n, d);
    grad_output = allocator.template allocate<Operand>(is_backward ? m : 0, d);
    weights = allocator.template allocate<Operand>(m, n);
    scores = allocator.template allocate<float>(m, n);
    temporary = allocator.template allocate<float>(MmaBackend::kNeedsTemporary * (m > n ? m : n), d).values;
    word_count = allocator.get_word_count();
  }
};

// A work item is one head of one sentence.
template <class scalar_t, class MmaBackend>
struct AttentionInputs {
  const scalar_t* queries;      // [query tokens, query_stride]
  const scalar_t* keys;         // [key tokens, key_stride] values start embed_dim columns after the keys
  const int64_t* cu_seqlens_q;  // [batch_size + 1] cumulative lengths, including padding
  const int64_t* cu_seqlens_k;  // [batch_size + 1]
  const int64_t* key_lengths;   // [batch_size] without the padding
  int64_t query_stride, key_stride;
  int head_count, head_dim, max_seqlen_q, max_seqlen_k;
  bool causal;
  float scale;
  UMT_PARAMETERS(queries, keys, cu_seqlens_q, cu_seqlens_k, key_lengths, query_stride, key_stride, head_count, head_dim,
                 max_seqlen_q, max_seqlen_k, causal, scale)

  UMT_HOST_DEVICE int get_embed_dim() const { return head_count * head_dim; }
  UMT_HOST_DEVICE int64_t get_workspace_words(bool is_backward) const {
    return HeadWorkspace<MmaBackend>(nullptr, max_seqlen_q, max_seqlen_k, head_dim, is_backward).word_count;
  }

  // Returns the work item's tile of a matrix that has one row per token.
  template <class T>
  UMT_HOST_DEVICE Tile<T> get_head_tile(int64_t work_index, const int64_t* cu_seqlens, T* matrix,
                                        int64_t stride) const {
    const int64_t first = cu_seqlens[work_index / head_count], end = cu_seqlens[work_index / head_count + 1];
    return {matrix + first * stride + work_index % head_count * head_dim, stride, int(end - first), head_dim};
  }

  template <class Group>
  UMT_HOST_DEVICE HeadWorkspace<MmaBackend> compute_weights(Group group, int64_t work_index, void* workspace,
                                                            const scalar_t* grad_output) const {
    const auto query = get_head_tile(work_index, cu_seqlens_q, queries, query_stride),
               key = get_head_tile(work_index, cu_seqlens_k, keys, key_stride);
    const int length = clamp_index(key_lengths[work_index / head_count] - 1, key.rows) + 1,
              padded_length = pad_to_tile(key.rows);
    const HeadWorkspace<MmaBackend> head(workspace, query.rows, key.rows, head_dim, grad_output != nullptr);
    MmaBackend::copy(group, query, head.query);
    MmaBackend::copy(group, key, head.key);
    MmaBackend::copy(group, get_head_tile(work_index, cu_seqlens_k, keys + get_embed_dim(), key_stride), head.value);
    if (grad_output)
      MmaBackend::copy(group, get_head_tile(work_index, cu_seqlens_q, grad_output, get_embed_dim()), head.grad_output);
    MmaBackend::finish_copies(group);

    MmaBackend::template multiply<false, true>(group, head.query, head.key, head.scores, head.temporary);
    group.sync();
    group.for_each_warp(query.rows, [&](auto row, int i) {
      // Processes whole vectors: padding is masked in the same way as future positions.
      float* s = head.scores[i];
      const int visible_count = causal && i < length ? i + 1 : length;
      const float max_score = row.max(padded_length, [&](int j) {
        const float score = s[j] * scale;
        return s[j] = j < visible_count ? score : -INFINITY;
      });
      const float inverse_sum =
          1 / row.sum(padded_length, [&](int j) { return s[j] = exp_nonpositive(s[j] - max_score); });
      row.parallel_for(padded_length, [&](int j) { store(head.weights[i], j, s[j] * inverse_sum); });
    });
    group.sync();
    return head;
  }
};

template <class scalar_t, class MmaBackend>
struct Attention {
  AttentionInputs<scalar_t, MmaBackend> inputs;
  scalar_t* output;  // [query tokens, embed_dim]
  UMT_PARAMETERS(inputs, output)

  static constexpr int kBlockSize = MmaBackend::kBlockSize;
  UMT_HOST_DEVICE int64_t get_workspace_words() const { return inputs.get_workspace_words(false); }

  template <class Group>
  UMT_HOST_DEVICE void operator()(Group group, int64_t work_index, void* workspace) const {
    const auto result = inputs.get_head_tile(work_index, inputs.cu_seqlens_q, output, inputs.get_embed_dim());
    const auto head = inputs.compute_weights(group, work_index, workspace, nullptr);
    MmaBackend::template multiply<false, false>(group, head.weights, head.value, result, head.temporary);
  }
};

template <class scalar_t, class MmaBackend>
struct AttentionBackward {
  AttentionInputs<scalar_t, MmaBackend> inputs;
  const scalar_t* grad_output;
  scalar_t* grad_queries;  // same layout as `queries`
  scalar_t* grad_keys;     // same layout as `keys`, including the values
  UMT_PARAMETERS(inputs, grad_output, grad_queries, grad_keys)

  static constexpr int kBlockSize = MmaBackend::kBlockSize;
  UMT_HOST_DEVICE int64_t get_workspace_words() const { return inputs.get_workspace_words(true); }

  template <class Group>
  UMT_HOST_DEVICE void operator()(Group group, int64_t work_index, void* workspace) const {
    const auto grad_query_tile =
        inputs.get_head_tile(work_index, inputs.cu_seqlens_q, grad_queries, inputs.query_stride);
    const auto grad_key_tile = inputs.get_head_tile(work_index, inputs.cu_seqlens_k, grad_keys, inputs.key_stride);
    const auto grad_value_tile =
        inputs.get_head_tile(work_index, inputs.cu_seqlens_k, grad_keys + inputs.get_embed_dim(), inputs.key_stride);
    const auto head = inputs.compute_weights(group, work_index, workspace, grad_output);
    MmaBackend::template multiply<true, false>(group, head.weights, head.grad_output, grad_value_tile, head.temporary);

    // Reuses `scores` for the gradient of the weights, then `weights` for the gradient of the scores.
    MmaBackend::template multiply<false, true>(group, head.grad_output, head.value, head.scores, head.temporary);
    group.sync();
    group.for_each_warp(head.query.rows, [&](auto row, int i) {
      const float* g = head.scores[i];
      auto* w = head.weights[i];
      const int n = head.key.rows;
      const float mean = row.sum(pad_to_tile(n), [&](int j) {
        const float term = load(w, j) * g[j];
        return j < n ? term : 0.f;
      });
      row.parallel_for(pad_to_tile(n), [&](int j) { store(w, j, load(w, j) * (g[j] - mean) * inputs.scale); });
    });
    group.sync();
    MmaBackend::template multiply<false, false>(group, head.weights, head.key, grad_query_tile, head.temporary);
    MmaBackend::template multiply<true, false>(group, head.weights, head.query, grad_key_tile, head.temporary);
  }
};

}  // namespace umt
