// Multiplication of bf16 tiles on tensor cores (compute_80 or later). In tensor memory, each row
// of a tile must be 16-byte aligned and contain a multiple of 16 values.
#pragma once

#include "../tile.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_pipeline.h>
#endif

namespace umt {

struct TensorCoreBackend {
  using Operand = BFloat16;
  static constexpr int kBlockSize = 256;
  static constexpr int kRowPadding = 8;  // avoids shared-memory bank conflicts between rows
  static constexpr bool kNeedsTemporary = false;

#ifdef __CUDACC__
  template <class Group>
  static __device__ void copy(Group group, Tile<const BFloat16> source, Tile<BFloat16> destination) {
    const int vectors_per_row = destination.columns / 8;
    group.parallel_for(destination.rows * vectors_per_row, [&](int offset) {
      const int i = offset / vectors_per_row, j = offset % vectors_per_row * 8;
      __pipeline_memcpy_async(destination[i] + j, source[i] + j, 16);
    });
  }

  template <class Group>
  static __device__ void finish_copies(Group group) {
    if (group.is_leader()) *get_zero_vector() = {};
    __pipeline_commit();
    __pipeline_wait_prior(0);
    group.sync();
  }

  // Each warp computes 16x16 MMA tiles, with accumulators in the lane layout of PTX `mma`.
  template <bool kLeftTransposed, bool kRightTransposed, class Group, class Result>
  static __device__ void multiply(Group group, Tile<BFloat16> left, Tile<BFloat16> right, Tile<Result> result, float*) {
    const int depth = kLeftTransposed ? left.rows : left.columns, tiles_per_row = pad_to_tile(result.columns) / 16;
    group.for_each_warp(pad_to_tile(result.rows) / 16 * tiles_per_row, [&](auto warp, int tile_index) {
      const int i = tile_index / tiles_per_row * 16, j = tile_index % tiles_per_row * 16, lane = warp.lane();
      float sums[2][4] = {};
      for (int k = 0; k < depth; k += 16) {
        const uint4 a = load_fragment<kLeftTransposed>(left, i, k, lane);
        const uint4 b = load_fragment<!kRightTransposed>(right, j, k, lane);
        accumulate(sums[0], a, b.x, b.z);
        accumulate(sums[1], a, b.y, b.w);
      }
#pragma unroll
      for (int pair = 0; pair < 4; ++pair) {
        const int row = i + pair % 2 * 8 + lane / 4, column = j + pair / 2 * 8 + lane % 4 * 2;
        const float* values = sums[pair / 2] + pair % 2 * 2;
        if (row < result.rows) store_pair(result[row] + column, {values[0], values[1]});
      }
    });
  }

 private:
  static __device__ uint4* get_zero_vector() {
    __shared__ uint4 zero_vector;
    return &zero_vector;
  }

  static __device__ void store_pair(float* destination, float2 values) {
    *reinterpret_cast<float2*>(destination) = values;
  }
  static __device__ void store_pair(BFloat16* destination, float2 values) {
    *reinterpret_cast<__nv_bfloat162*>(destination) = __float22bfloat162_rn(values);
  }

  // Loads a 16x16 operand fragment as four 8x8 blocks. Rows beyond `tile.rows` read as zero.
  template <bool kDepthIsRows>
  static __device__ uint4 load_fragment(Tile<BFloat16> tile, int outer, int depth, int lane) {
    uint4 blocks{};
#if __CUDA_ARCH__ >= 800
    outer += lane / 8 % 2 * 8, depth += lane / 16 * 8;
    const int row = (kDepthIsRows ? depth : outer) + lane % 8, column = kDepthIsRows ? outer : depth;
    const uint32_t address =
        __cvta_generic_to_shared(row < tile.rows ? tile[row] + column : static_cast<void*>(get_zero_vector()));
#define UMT_LOAD_BLOCKS(modifier)                                                          \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(blocks.x), "=r"(blocks.y), "=r"(blocks.z), "=r"(blocks.w)            \
               : "r"(address)                                                              \
               : "memory")
    if constexpr (kDepthIsRows)
      UMT_LOAD_BLOCKS(".trans");
    else
      UMT_LOAD_BLOCKS("");
#endif
    return blocks;
  }

  static __device__ void accumulate(float (&sums)[4], uint4 a, uint32_t b_low, uint32_t b_high) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high));
#else
    __trap();  // unreachable: dispatch requires get_cuda_architecture() >= 80
#endif
  }
#endif
};

}  // namespace umt
