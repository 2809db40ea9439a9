// Runs a kernel on the CPU, with the widest vector instruction set available at run time.
#pragma once

#include <algorithm>
#include <atomic>
#include <limits>
#include <type_traits>
#include <vector>

#include "../kernel.h"

#if defined(__x86_64__) && defined(__GNUC__)
#define UMT_X86 1
#endif

namespace umt {

template <int kFloats>
struct CpuThreadGroup {
  static constexpr int kLaneCount = kFloats;  // floats per vector register

  bool is_leader() const { return true; }
  void sync() const {}

  template <class F>
  void parallel_for(int n, F f) const {
#pragma GCC ivdep
    for (int i = 0; i < n; ++i) f(i);
  }

  template <class F>
  void for_each_warp(int n, F f) const {
    for (int i = 0; i < n; ++i) f(*this, i);
  }

  template <class Row>
  void gemv(int rows, int columns, Row row, const float* vector, float* out) const {
    for (int i = 0; i < rows; ++i) {
      out[i] = sum(columns, [&, values = row(i)](int j) { return vector[j] * load(values, j); });
    }
  }

  template <class Row>
  void weighted_sum(int rows, int columns, Row row, const float* weights, float* out) const {
    parallel_for(columns, [&](int j) { out[j] = 0; });
    for (int i = 0; i < rows; ++i) {
      parallel_for(columns, [&, values = row(i)](int j) { out[j] += weights[i] * load(values, j); });
    }
  }

  template <class F>
  auto sum(int n, F f) const {
    decltype(f(0)) total = 0;
#pragma GCC ivdep
    for (int i = 0; i < n; ++i) total += f(i);
    return total;
  }

  template <class F>
  auto max(int n, F f) const {
    if constexpr (std::is_same_v<decltype(f(0)), float>) {
      // Compares floats as integers: a float maximum vectorizes only if NaN is assumed absent.
      const auto to_ordered_bits = [](int32_t bits) { return bits ^ ((bits >> 31) & 0x7fffffff); };
      return bit_cast<float>(to_ordered_bits(max(n, [&](int i) { return to_ordered_bits(bit_cast<int32_t>(f(i))); })));
    } else {
      auto maximum = std::numeric_limits<decltype(f(0))>::lowest();
#pragma GCC ivdep
      for (int i = 0; i < n; ++i) {
        const auto value = f(i);
        maximum = value > maximum ? value : maximum;
      }
      return maximum;
    }
  }
};

// The kernel is taken by value so that the compiler knows no store can change its arguments.
#define UMT_RUNNER(name, kLaneCount, ...)                                                            \
  template <class Kernel>                                                                            \
  __attribute__((__VA_ARGS__)) void name(const Kernel kernel, int64_t work_index, void* workspace) { \
    kernel(CpuThreadGroup<kLaneCount>{}, work_index, workspace);                                     \
  }

UMT_RUNNER(run_baseline, 4, flatten)
#ifdef UMT_X86
UMT_RUNNER(run_avx2, 8, flatten, target("avx2,fma"))
UMT_RUNNER(run_avx512, 16, flatten, target("avx512f,avx512bw,avx512dq,avx512vl,fma"))

inline bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
inline bool has_avx512() { return __builtin_cpu_supports("avx512vl"); }
inline bool has_bfloat16() { return __builtin_cpu_supports("avx512bf16"); }
#else
inline bool has_avx2() { return false; }
inline bool has_avx512() { return false; }
inline bool has_bfloat16() { return false; }
#endif

template <class Kernel>
void launch_cpu(const Kernel& kernel, const LaunchConfig& launch) {
  auto run = run_baseline<Kernel>;
#ifdef UMT_X86
  run = has_avx512() ? run_avx512<Kernel> : has_avx2() ? run_avx2<Kernel> : run;
#endif
  // Allocated outside the parallel region, so that a failure can become a Python exception.
  const int64_t stride = kernel.get_workspace_words() + 16;  // one cache line of padding avoids false sharing
  std::vector<float> workspace(stride * launch.cpu_thread_count);
  // Work items differ in cost, so threads take chunks dynamically.
  const int64_t chunk_size = launch.work_count / (8 * launch.cpu_thread_count) + 1;
  std::atomic<int64_t> next_index{0};
#pragma omp parallel for num_threads(launch.cpu_thread_count)
  for (int thread = 0; thread < launch.cpu_thread_count; ++thread) {
    for (int64_t first; (first = next_index.fetch_add(chunk_size)) < launch.work_count;) {
      for (int64_t work_index = first; work_index < std::min(first + chunk_size, launch.work_count); ++work_index) {
        run(kernel, work_index, workspace.data() + thread * stride);
      }
    }
  }
}

}  // namespace umt
