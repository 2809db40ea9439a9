// The thread group of kernel.h on a GPU: a thread block, or one warp of it.
#pragma once

#include <type_traits>

#include "../kernel.h"

namespace umt {

constexpr int kWarpSize = 32, kVectorSize = 8;

// Eight consecutive values, loaded 16 bytes at a time if aligned. Elements from `count` on are 0.
template <class scalar_t>
struct alignas(16) Vec8 {
  static constexpr int kPerWord = 4 / sizeof(scalar_t);
  uint32_t words[kVectorSize / kPerWord];

  __device__ void read(const scalar_t* source, int count) {
    if (count >= kVectorSize && reinterpret_cast<uintptr_t>(source) % 16 == 0) {
      *this = *reinterpret_cast<const Vec8*>(source);
      return;
    }
    *this = {};
#pragma unroll
    for (int k = 0; k < kVectorSize; ++k) {
      if (k < count) words[k / kPerWord] |= __float_as_uint(load(source, k)) >> get_shift(k);
    }
  }

  __device__ float operator[](int k) const {
    return __uint_as_float(words[k / kPerWord] << get_shift(k) & (kPerWord == 2 ? 0xffff0000 : ~0U));
  }

  static __device__ int get_shift(int k) { return kPerWord == 2 && k % 2 == 0 ? 16 : 0; }
};

template <int kSize>
struct CudaThreadGroup {
  __device__ int lane() const { return threadIdx.x % kSize; }
  __device__ bool is_leader() const { return lane() == 0; }
  __device__ void sync() const { kSize == kWarpSize ? __syncwarp() : __syncthreads(); }

  template <class F>
  __device__ void parallel_for(int n, F f) const {
#pragma unroll 4
    for (int i = lane(); i < n; i += kSize) f(i);
  }

  template <class F>
  __device__ void for_each_warp(int n, F f) const {
#pragma unroll 2
    for (int i = lane() / kWarpSize; i < n; i += kSize / kWarpSize) f(CudaThreadGroup<kWarpSize>{}, i);
  }

  // Adjacent threads share a row, and each thread prefetches kPrefetchRows rows.
  template <class Row>
  __device__ void gemv(int rows, int columns, Row row, const float* vector, float* out) const {
    const int threads_per_row = get_threads_per_row(columns), row_group_count = kSize / threads_per_row;
    for (int first = 0; first < rows; first += row_group_count * kPrefetchRows) {
      const int row_index = first + lane() / threads_per_row;
      float sums[kPrefetchRows] = {};
      for (int j = lane() % threads_per_row * kVectorSize; j < columns; j += threads_per_row * kVectorSize) {
        for_each_prefetched(row, row_index, row_group_count, rows, j, columns, [&](int slot, int k, float value) {
          if (j + k < columns) sums[slot] += value * vector[j + k];
        });
      }
#pragma unroll
      for (int slot = 0; slot < kPrefetchRows; ++slot) {
        for (int distance = 1; distance < threads_per_row; distance *= 2) {
          sums[slot] += __shfl_xor_sync(~0U, sums[slot], distance);
        }
        if (lane() % threads_per_row == 0 && row_index + slot * row_group_count < rows)
          out[row_index + slot * row_group_count] = sums[slot];
      }
    }
  }

  template <class Row>
  __device__ void weighted_sum(int rows, int columns, Row row, const float* weights, float* out) const {
    __shared__ float partial_sums[kSize * kVectorSize];
    const int threads_per_row = get_threads_per_row(columns), row_group_count = kSize / threads_per_row,
              span = threads_per_row * kVectorSize;
    for (int first = 0; first < columns; first += span) {
      const int j = first + lane() % threads_per_row * kVectorSize;
      float sums[kVectorSize] = {};
      for (int row_index = lane() / threads_per_row; row_index < rows; row_index += row_group_count * kPrefetchRows) {
        for_each_prefetched(row, row_index, row_group_count, rows, j, columns, [&](int slot, int k, float value) {
          sums[k] += value * weights[row_index + slot * row_group_count];
        });
      }
#pragma unroll
      for (int k = 0; k < kVectorSize; ++k) partial_sums[lane() * kVectorSize + k] = sums[k];
      sync();
      parallel_for(min(span, columns - first), [&](int column) {
        float total = 0;
        for (int row_group = 0; row_group < row_group_count; ++row_group)
          total += partial_sums[row_group * span + column];
        out[first + column] = total;
      });
      sync();
    }
  }

  template <class F>
  __device__ auto sum(int n, F f) const {
    using T = decltype(f(0));
    return reduce(n, f, T{0}, [](T a, T b) { return a + b; });
  }

  template <class F>
  __device__ auto max(int n, F f) const {
    using T = decltype(f(0));
    const T lowest = std::is_same_v<T, float> ? T(-INFINITY) : T(INT32_MIN);
    return reduce(n, f, lowest, [](T a, T b) { return a > b ? a : b; });
  }

 private:
  static constexpr int kPrefetchRows = 4;
  static __device__ int get_threads_per_row(int columns) { return columns > 8 * kVectorSize ? 16 : 8; }

  // Calls f(slot, k, row(first + slot * step)[column + k]), issuing all loads before the first call.
  template <class Row, class F>
  static __device__ void for_each_prefetched(Row row, int first, int step, int rows, int column, int columns, F f) {
    Vec8<std::decay_t<decltype(*row(0))>> vectors[kPrefetchRows];
#pragma unroll
    for (int slot = 0; slot < kPrefetchRows; ++slot) {
      if (first + slot * step < rows) vectors[slot].read(row(first + slot * step) + column, columns - column);
    }
#pragma unroll
    for (int slot = 0; slot < kPrefetchRows; ++slot) {
      if (first + slot * step >= rows) break;
#pragma unroll
      for (int k = 0; k < kVectorSize; ++k) f(slot, k, vectors[slot][k]);
    }
  }

  template <class T, class F, class Combine>
  __device__ T reduce(int n, F f, const T identity, Combine combine) const {
    const auto reduce_warp = [&](T value) {
      for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
        value = combine(value, __shfl_xor_sync(~0U, value, distance));
      }
      return value;
    };
    T value = identity;
    parallel_for(n, [&](int i) { value = combine(value, f(i)); });
    value = reduce_warp(value);
    if constexpr (kSize > kWarpSize) {
      __shared__ T warp_results[kSize / kWarpSize];
      const int warp_lane = lane() % kWarpSize;
      if (warp_lane == 0) warp_results[lane() / kWarpSize] = value;
      sync();
      value = reduce_warp(warp_lane < kSize / kWarpSize ? warp_results[warp_lane] : identity);
      sync();
    }
    return value;
  }
};

}  // namespace umt
