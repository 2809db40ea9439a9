// Nearest neighbors: top-k candidates from tiles of approximate similarities, and their exact scores.
#pragma once

#include "../random.h"

namespace umt {

// Updates each query's candidates from its row or column of a tile. The keys are divided into
// segments with known maxima, and a segment is read only if its maximum exceeds the heap's root.
template <class scalar_t>
struct TopKCandidates {
  const scalar_t* tile;
  const scalar_t* maxima;
  const int64_t* query_ids;  // [query_count]
  const int64_t* key_ids;    // [key_count]
  float* scores;             // [query_count, candidate_count] a min-heap per query
  int32_t* indices;          // [query_count, candidate_count]
  // Strides in elements.
  int64_t tile_query_stride, tile_key_stride, maxima_query_stride, maxima_segment_stride;
  int key_count, key_offset;
  int segment_count;  // segment g contains keys g, g + segment_count, g + 2 * segment_count, ...
  int candidate_count;
  int64_t seed;
  float drop_probability;
  bool is_left;
  UMT_PARAMETERS(tile, maxima, query_ids, key_ids, scores, indices, tile_query_stride, tile_key_stride,
                 maxima_query_stride, maxima_segment_stride, key_count, key_offset, segment_count, candidate_count,
                 seed, drop_probability, is_left)

  static constexpr int kBlockSize = 32;
  UMT_HOST_DEVICE int get_workspace_words() const { return segment_count + 2 * candidate_count + get_segment_size(0); }
  UMT_HOST_DEVICE int get_segment_size(int segment) const {
    return (key_count - segment + segment_count - 1) / segment_count;
  }

  // All threads load a segment, and the heap is kept in the workspace. On a GPU, a single thread
  // working in global memory would stall on every access.
  template <class Group>
  UMT_HOST_DEVICE void operator()(Group group, int64_t query, void* workspace) const {
    float* segment_maxima = static_cast<float*>(workspace);
    float* segment_scores = segment_maxima + segment_count;
    float* heap = segment_scores + get_segment_size(0);
    int32_t* heap_indices = reinterpret_cast<int32_t*>(heap + candidate_count);
    const float max_score = group.max(segment_count, [&](int g) {
      return segment_maxima[g] = load(maxima, query * maxima_query_stride + g * maxima_segment_stride);
    });
    if (!(max_score > scores[query * candidate_count])) return;
    group.parallel_for(candidate_count, [&](int i) {
      heap[i] = scores[query * candidate_count + i], heap_indices[i] = indices[query * candidate_count + i];
    });
    group.sync();
    for (int g = 0; g < segment_count; ++g) {
      if (!(segment_maxima[g] > *heap)) continue;
      const int count = get_segment_size(g);
      group.parallel_for(count, [&](int i) {
        segment_scores[i] = load(tile, query * tile_query_stride + (g + i * segment_count) * tile_key_stride);
      });
      group.sync();
      for (int i = 0; group.is_leader() && i < count; ++i) {
        if (segment_scores[i] > *heap && !is_dropped(query, g + i * segment_count)) {
          replace_heap_root(heap, heap_indices, segment_scores[i], key_offset + g + i * segment_count);
        }
      }
      group.sync();
    }
    group.parallel_for(candidate_count, [&](int i) {
      scores[query * candidate_count + i] = heap[i], indices[query * candidate_count + i] = heap_indices[i];
    });
  }

  UMT_HOST_DEVICE bool is_dropped(int64_t query, int key) const {
    if (drop_probability == 0) return false;
    const int64_t ids[] = {query_ids[query], key_ids[key]};
    return Random::from_seed(seed).fold_in(ids[!is_left]).uniform(ids[is_left]) < drop_probability;
  }

  UMT_HOST_DEVICE void replace_heap_root(float* heap, int32_t* heap_indices, float score, int index) const {
    int parent = 0;
    for (int child = 1; child < candidate_count; child = 2 * parent + 1) {
      child += child + 1 < candidate_count && heap[child + 1] < heap[child];
      if (heap[child] >= score) break;
      heap[parent] = heap[child];
      heap_indices[parent] = heap_indices[child];
      parent = child;
    }
    heap[parent] = score;
    heap_indices[parent] = index;
  }
};

// Dot products of each query with the keys that `indices` selects, accumulated in float64.
struct IndexedDots {
  const float* queries;    // [query_count, dim]
  const float* keys;       // [key_count, dim]
  const int64_t* indices;  // [query_count, candidate_count] a negative index gives -inf
  double* dot_products;    // [query_count, candidate_count]
  int64_t key_count;
  int candidate_count, dim;
  UMT_PARAMETERS(queries, keys, indices, dot_products, key_count, candidate_count, dim)

  static constexpr int kBlockSize = 128;
  UMT_HOST_DEVICE int get_workspace_words() const { return 0; }

  template <class Group>
  UMT_HOST_DEVICE void operator()(Group group, int64_t row, void*) const {
    const float* x = queries + row * dim;
    group.for_each_warp(candidate_count, [&](auto warp, int candidate) {
      const int64_t index = indices[row * candidate_count + candidate];
      const float* y = keys + clamp_index(index, key_count) * dim;
      const double dot = warp.sum(index < 0 ? 0 : dim, [&](int d) { return double{x[d]} * y[d]; });
      if (warp.is_leader()) dot_products[row * candidate_count + candidate] = index < 0 ? -INFINITY : dot;
    });
  }
};

}  // namespace umt
