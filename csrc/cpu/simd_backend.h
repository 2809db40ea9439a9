// Tile multiplication in a CPU's SIMD registers.
#pragma once

#include "../tile.h"

namespace umt {

struct SimdBackend {
  using Operand = float;
  static constexpr int kBlockSize = 0, kRowPadding = 0;
  static constexpr bool kNeedsTemporary = true;

  template <class Group, class From, class To>
  static void copy(Group, Tile<From> source, Tile<To> destination) {
    for (int i = 0; i < destination.rows; ++i) {
      for (int j = 0; j < destination.columns; ++j) store(destination[i], j, load(source[i], j));
    }
  }

  template <class Group>
  static void finish_copies(Group) {}

  // With kRightTransposed, `result` is in the workspace; otherwise it is in tensor memory.
  template <bool kLeftTransposed, bool kRightTransposed, class Group, class Result>
  static void multiply(Group group, Tile<float> left, Tile<float> right, Tile<Result> result, float* temporary) {
    const int depth = kLeftTransposed ? left.rows : left.columns;
    if constexpr (kRightTransposed) {
      const Tile<float> transposed{temporary, pad_to_tile(right.rows), right.columns, right.rows};
      transpose(right, transposed);
      multiply_blocks<kLeftTransposed, Group::kLaneCount>(left, transposed, result, depth);
    } else {
      const Tile<float> sums{temporary, pad_to_tile(result.columns), result.rows, result.columns};
      multiply_blocks<kLeftTransposed, Group::kLaneCount>(left, right, sums, depth);
      copy(group, sums, result);
    }
  }

 private:
  static void transpose(Tile<float> source, Tile<float> destination) {
    for (int i = 0; i < source.rows; i += 4) {
      for (int j = 0; j < source.columns; j += 4) {
        using Float4 = float __attribute__((vector_size(16), aligned(4)));
        Float4 in[4];
        for (int k = 0; k < 4; ++k) memcpy(&in[k], source[i + k] + j, sizeof(Float4));
        for (int k = 0; k < 4; ++k) {
          const Float4 out{in[0][k], in[1][k], in[2][k], in[3][k]};
          memcpy(destination[j + k] + i, &out, sizeof out);
        }
      }
    }
  }

  // A block's accumulators occupy half of the registers. Vectors wider than kFloats would spill.
  template <bool kTransposed, int kFloats>
  static void multiply_blocks(Tile<float> left, Tile<float> right, Tile<float> result, int depth) {
    constexpr int block_rows = kFloats == 16 ? 8 : 4;
    for (int i = 0; i < result.rows; i += block_rows) {
      int j = 0;
      for (; j + kFloats < result.columns; j += 2 * kFloats) {
        multiply_block<kTransposed, block_rows, kFloats, 2>(left, right, result, i, j, depth);
      }
      if (j < result.columns) multiply_block<kTransposed, block_rows, kFloats, 1>(left, right, result, i, j, depth);
    }
  }

  template <bool kTransposed, int kRows, int kFloats, int kVectors>
  static void multiply_block(Tile<float> left, Tile<float> right, Tile<float> result, int i, int j, int depth) {
    typedef float FloatVector __attribute__((vector_size(4 * kFloats), aligned(4)));
    FloatVector sums[kRows][kVectors] = {};
    for (int k = 0; k < depth; ++k) {
      const FloatVector* right_row = reinterpret_cast<const FloatVector*>(right[k] + j);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const float factor = kTransposed ? left[k][i + r] : left[i + r][k];
        for (int v = 0; v < kVectors; ++v) sums[r][v] += factor * right_row[v];
      }
    }
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < kVectors; ++v) reinterpret_cast<FloatVector*>(result[i + r] + j)[v] = sums[r][v];
    }
  }
};

}  // namespace umt
