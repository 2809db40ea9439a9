// The interface between a kernel and the device that runs it.
//
// A kernel is a struct of parameters with `operator()(group, work_index, workspace)`, which computes
// one work item. A thread group is one thread on the CPU, whose loops the compiler vectorizes, and a
// thread block or a warp on a GPU. Every group provides:
//   parallel_for(n, f)                    calls f(i) for i in [0, n)
//   sum(n, f), max(n, f)                  reduce f(i); every thread receives the result
//   for_each_warp(n, f)                   calls f(warp, i), for loops that contain a reduction
//   gemv(m, n, row, vector, out)          out[i] = dot(row(i), vector), for m rows of n values
//   weighted_sum(m, n, row, weights, out) out = sum of weights[i] * row(i); ends with a barrier
//   is_leader(), sync()
// `kBlockSize` is the number of threads per CUDA block. `get_workspace_words()` is the size of a
// group's workspace (shared memory on a GPU) in 4-byte words.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define UMT_HOST_DEVICE __host__ __device__ inline
#else
#define UMT_HOST_DEVICE inline
#endif

// Lists the fields of a parameter struct, which bindings.cpp fills by name. The structured binding
// makes an incomplete list a compile error.
#ifdef __CUDACC__
#define UMT_PARAMETERS(...)
#else
#define UMT_PARAMETERS(...)                          \
  template <class Visitor>                           \
  void visit_parameters(Visitor& visitor) {          \
    {                                                \
      [[maybe_unused]] auto& [__VA_ARGS__] = *this;  \
    }                                                \
    visitor.visit(*this, #__VA_ARGS__, __VA_ARGS__); \
  }
#endif

namespace umt {

// Ids of fairseq's special symbols, which occupy [0, kFirstSubword).
constexpr int64_t kPad = 1, kEos = 2, kFirstSubword = 4;

struct LaunchConfig {
  int64_t work_count;
  int cpu_thread_count;
  bool is_cuda;
  uintptr_t stream;
};

template <class Kernel>
void launch_cuda(const Kernel& kernel, const LaunchConfig& launch);

// Returns the virtual architecture (80 for compute_80) of the code that the current CUDA device
// would run, or 0 if the build has no code that the device can load.
int get_cuda_architecture();

template <class To, class From>
UMT_HOST_DEVICE To bit_cast(From source) {
  To result;
  memcpy(&result, &source, sizeof result);
  return result;
}

struct BFloat16 {
  uint16_t bits;
};

UMT_HOST_DEVICE float load(const float* values, int64_t i) { return values[i]; }
UMT_HOST_DEVICE float load(const BFloat16* values, int64_t i) {
  return bit_cast<float>(uint32_t{values[i].bits} << 16);
}
// `load` for memory that this launch has not written, which a GPU may read before earlier stores.
template <class scalar_t>
UMT_HOST_DEVICE float load_readonly(const scalar_t* values, int64_t i) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(scalar_t) == 4)
    return __ldg(values + i);
  else
    return bit_cast<float>(uint32_t{__ldg(&values[i].bits)} << 16);
#else
  return load(values, i);
#endif
}
UMT_HOST_DEVICE void store(float* values, int64_t i, float value) { values[i] = value; }
UMT_HOST_DEVICE void store(BFloat16* values, int64_t i, float value) {
  const uint32_t bits = bit_cast<uint32_t>(value);
  const uint32_t nearest_even = bits + 0x7fff + ((bits >> 16) & 1);
  // NaN is handled separately: rounding would overflow an all-ones mantissa to zero.
  values[i].bits = ((bits & 0x7fffffff) > 0x7f800000 ? 0x7fc00000 : nearest_even) >> 16;
}

// Clamps an index that was read from a tensor to [0, size).
UMT_HOST_DEVICE int64_t clamp_index(int64_t index, int64_t size) {
  return index < 0 ? 0 : index < size ? index : size - 1;
}

// exp(x) for x <= 0. A call to libm's expf would prevent vectorization on the CPU.
UMT_HOST_DEVICE float exp_nonpositive(float x) {
#ifdef __CUDA_ARCH__
  return __expf(x);
#else
  // Clamps x to -88, where the result is 0. An integer comparison keeps the loop vectorizable.
  const uint32_t bits = bit_cast<uint32_t>(x), min_bits = bit_cast<uint32_t>(-88.f);
  const float exponent = bit_cast<float>(bits < min_bits ? bits : min_bits) * 1.44269504f;
  const int32_t integer_part = static_cast<int32_t>(exponent - 0.5f);
  const float f = (exponent - integer_part) * 0.69314718f;
  const float series = 1 + f * (1 + f * (1 / 2.f + f * (1 / 6.f + f * (1 / 24.f + f * (1 / 120.f + f * (1 / 720.f))))));
  return series * bit_cast<float>(static_cast<uint32_t>(integer_part + 127) << 23);
#endif
}

}  // namespace umt
