// Runs a kernel on the caller's CUDA stream, with one thread block per work item. Launches neither
// synchronize nor allocate, so they can be captured in a CUDA graph.
#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "../ops/add_norm.h"
#include "../ops/attention.h"
#include "../ops/back_translation.h"
#include "../ops/cached_attention.h"
#include "../ops/cross_entropy.h"
#include "../ops/margins.h"
#include "../ops/nearest.h"
#include "../ops/next_token.h"
#include "../ops/noise.h"
#include "../ops/top_tokens.h"
#include "tensor_core_backend.h"
#include "thread_group.h"

namespace umt {

template <class Kernel>
__global__ __launch_bounds__(Kernel::kBlockSize) void run_kernel(const Kernel kernel) {
  extern __shared__ float workspace[];
  kernel(CudaThreadGroup<Kernel::kBlockSize>{}, blockIdx.x, workspace);
}

// Large dynamic shared memory needs an opt-in. The limit never decreases, as captured graphs depend on it.
template <class Kernel>
void reserve_shared_memory(int bytes) {
  if (bytes <= 32 << 10) return;
  cudaFuncAttributes attributes;
  if (cudaFuncGetAttributes(&attributes, run_kernel<Kernel>) == cudaSuccess &&
      bytes > attributes.maxDynamicSharedSizeBytes) {
    cudaFuncSetAttribute(run_kernel<Kernel>, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  }
}

template <class Kernel>
void launch_cuda(const Kernel& kernel, const LaunchConfig& launch) {
  const auto stream = reinterpret_cast<cudaStream_t>(launch.stream);
  const int bytes = kernel.get_workspace_words() * sizeof(float);
  reserve_shared_memory<Kernel>(bytes);
  run_kernel<<<launch.work_count, Kernel::kBlockSize, bytes, stream>>>(kernel);
  if (const cudaError_t error = cudaGetLastError()) {
    throw std::runtime_error(std::string("CUDA launch failed: ") + cudaGetErrorString(error));
  }
}

__global__ void probe_architecture() {}

int get_cuda_architecture() {
  cudaFuncAttributes attributes;
  if (cudaFuncGetAttributes(&attributes, probe_architecture) == cudaSuccess) return attributes.ptxVersion;
  cudaGetLastError();  // clears the error, which a later launch would otherwise report
  return 0;
}

#define UMT_KERNEL(...) template void launch_cuda(const __VA_ARGS__&, const LaunchConfig&);
#define UMT_FLOAT_KERNELS(Kernel) \
  UMT_KERNEL(Kernel<float>)       \
  UMT_KERNEL(Kernel<BFloat16>)

UMT_KERNEL(Noise)
UMT_KERNEL(Mask)
UMT_KERNEL(BatchMargins)
UMT_KERNEL(IndexedDots)
UMT_FLOAT_KERNELS(TopKCandidates)
UMT_KERNEL(BackTranslationBatch)
UMT_FLOAT_KERNELS(NextToken)
UMT_FLOAT_KERNELS(TopTokens)
UMT_FLOAT_KERNELS(CachedAttention)
UMT_FLOAT_KERNELS(AddNorm)
UMT_FLOAT_KERNELS(AddNormBackward)
UMT_FLOAT_KERNELS(CrossEntropy)
UMT_KERNEL(Attention<BFloat16, TensorCoreBackend>)
UMT_KERNEL(AttentionBackward<BFloat16, TensorCoreBackend>)

}  // namespace umt
