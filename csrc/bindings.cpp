// Exposes each kernel as `name(launch_config, parameters)`. `parameters` is a dict keyed by field
// name, with addresses for pointers. PyTorch is not linked: fairseq_umt/ops validates the tensors.
#include <pybind11/pybind11.h>

#include <sstream>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "cpu/launch.h"
#include "cpu/simd_backend.h"
#include "cuda/tensor_core_backend.h"
#include "ops/add_norm.h"
#include "ops/attention.h"
#include "ops/back_translation.h"
#include "ops/cached_attention.h"
#include "ops/cross_entropy.h"
#include "ops/margins.h"
#include "ops/nearest.h"
#include "ops/next_token.h"
#include "ops/noise.h"
#include "ops/top_tokens.h"

namespace py = pybind11;

// The loader searches the binary for this string before it imports the binary.
extern "C" __attribute__((used, visibility("default"))) const char umt_source_hash[] = UMT_SOURCE_HASH;

namespace umt {

#ifdef UMT_CUDA
constexpr bool kHasCuda = true;
#else
constexpr bool kHasCuda = false;
int get_cuda_architecture() { return 0; }
#endif

// Fills the fields that UMT_PARAMETERS lists from a dict. Nested structs share the same dict.
class ParameterReader {
 public:
  template <class Kernel>
  static Kernel read(const std::string& kernel_name, const py::dict& parameters) {
    ParameterReader reader(kernel_name, parameters);
    Kernel kernel{};
    kernel.visit_parameters(reader);
    if (reader.read_count_ != parameters.size()) {
      throw py::type_error(kernel_name + " takes " + std::to_string(reader.read_count_) + " parameters, not " +
                           std::to_string(parameters.size()) + ": " + std::string(py::str(py::list(parameters))));
    }
    return kernel;
  }

  template <class Struct, class... Fields>
  void visit(const Struct&, const char* field_names, Fields&... fields) {
    static const std::vector<py::handle> keys = intern_names(field_names);  // once per struct type
    size_t index = 0;
    (read_field(keys[index++], fields), ...);
  }

 private:
  ParameterReader(const std::string& kernel_name, const py::dict& parameters)
      : kernel_name_(kernel_name), parameters_(parameters) {}

  // Converts "a, b" to interned Python strings, which are never released.
  static std::vector<py::handle> intern_names(const char* field_names) {
    std::vector<py::handle> keys;
    std::istringstream stream(field_names);
    for (std::string name; std::getline(stream >> std::ws, name, ',');) {
      keys.push_back(PyUnicode_InternFromString(name.c_str()));
    }
    return keys;
  }

  template <class T>
  void read_field(py::handle key, T& field) {
    if constexpr (std::is_class_v<T>) {
      field.visit_parameters(*this);
    } else {
      const py::handle value = PyDict_GetItem(parameters_.ptr(), key.ptr());
      if (!value) throw py::type_error(kernel_name_ + " requires the parameter " + key.cast<std::string>());
      if constexpr (std::is_pointer_v<T>) {
        field = reinterpret_cast<T>(value.cast<uintptr_t>());
      } else {
        field = value.cast<T>();
      }
      ++read_count_;
    }
  }

  const std::string& kernel_name_;
  const py::dict& parameters_;
  size_t read_count_ = 0;
};

// Binds a kernel and adds its name to `cpu_kernels` and `cuda_kernels`, as applicable.
template <class Kernel, bool kRunsOnCpu = true>
void bind_kernel(py::module_& module, const std::string& name) {
  constexpr bool kRunsOnCuda = Kernel::kBlockSize > 0;
  if (kRunsOnCpu) module.attr("cpu_kernels").attr("append")(name);
  if (kRunsOnCuda) module.attr("cuda_kernels").attr("append")(name);
  module.def(name.c_str(), [name](std::tuple<int64_t, int, bool, uintptr_t> config, const py::dict& parameters) {
    const auto [work_count, cpu_thread_count, is_cuda, stream] = config;
    const LaunchConfig launch{work_count, cpu_thread_count, is_cuda, stream};
    const Kernel kernel = ParameterReader::read<Kernel>(name, parameters);
    if (work_count == 0) return;
    py::gil_scoped_release release;
    if constexpr (kRunsOnCpu) {
      if (!is_cuda) return launch_cpu(kernel, launch);
    }
    if constexpr (kHasCuda && Kernel::kBlockSize > 0) {
      if (is_cuda) return launch_cuda(kernel, launch);
    }
    throw std::runtime_error(name + " was not built for the device type " + (is_cuda ? "cuda" : "cpu"));
  });
}

template <template <class> class Kernel>
void bind_float_kernels(py::module_& module, const std::string& name) {
  bind_kernel<Kernel<float>>(module, name + "_float32");
  bind_kernel<Kernel<BFloat16>>(module, name + "_bfloat16");
}

template <template <class, class> class Kernel>
void bind_tiled_kernels(py::module_& module, const std::string& name) {
  bind_kernel<Kernel<float, SimdBackend>>(module, name + "_float32");
  bind_kernel<Kernel<BFloat16, SimdBackend>>(module, name + "_bfloat16");
  bind_kernel<Kernel<BFloat16, TensorCoreBackend>, false>(module, name + "_tensor_cores");
}

// Stops glibc from returning large freed blocks to the OS, which causes page faults in every batch.
void retain_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
#endif
}

// Returns the shared memory that the tensor-core attention backward kernel needs per block.
int64_t get_attention_shared_bytes(int max_seqlen_q, int max_seqlen_k, int head_dim) {
  constexpr int kStaticBytes = 64;
  return 4 * HeadWorkspace<TensorCoreBackend>(nullptr, max_seqlen_q, max_seqlen_k, head_dim, true).word_count +
         kStaticBytes;
}

void bind_smt(py::module_& module);

}  // namespace umt

PYBIND11_MODULE(_C, module) {
  using namespace umt;
  module.attr("source_hash") = static_cast<const char*>(umt_source_hash);
  module.attr("has_cuda") = kHasCuda;
  module.attr("has_bfloat16") = has_bfloat16();
  module.attr("instructions") = has_avx512() ? "AVX-512" : has_avx2() ? "AVX2" : "baseline";
  module.attr("cpu_kernels") = py::list();
  module.attr("cuda_kernels") = py::list();
  module.def("retain_freed_memory", retain_freed_memory);
  module.def("get_cuda_architecture", get_cuda_architecture);
  module.def("get_attention_shared_bytes", get_attention_shared_bytes);
  bind_smt(module);
  bind_kernel<Noise>(module, "noise");
  bind_kernel<Mask>(module, "mask");
  bind_kernel<BackTranslationBatch>(module, "back_translation_batch");
  bind_kernel<BatchMargins>(module, "batch_margins");
  bind_kernel<IndexedDots>(module, "indexed_dots");
  bind_float_kernels<TopKCandidates>(module, "top_k_candidates");
  bind_float_kernels<NextToken>(module, "next_token");
  bind_float_kernels<TopTokens>(module, "top_tokens");
  bind_float_kernels<CachedAttention>(module, "cached_attention");
  bind_float_kernels<AddNorm>(module, "add_norm");
  bind_float_kernels<AddNormBackward>(module, "add_norm_backward");
  bind_float_kernels<CrossEntropy>(module, "cross_entropy");
  bind_tiled_kernels<Attention>(module, "attention");
  bind_tiled_kernels<AttentionBackward>(module, "attention_backward");
}
