// Matrix tiles, and the interface of the backends that multiply them.
//
// `SimdBackend` and `TensorCoreBackend` both provide:
//   Operand                            the element type of operand tiles
//   copy(group, source, destination)   copies from tensor memory to the workspace
//   finish_copies(group)               waits for all pending copies
//   multiply<kLeftTransposed, kRightTransposed>(group, left, right, result, temporary)
// `result` is a float tile in the workspace or a tile in tensor memory. Along the reduction
// dimension, operand rows must be zero-padded to `pad_to_tile(columns)` elements.
#pragma once

#include "kernel.h"

namespace umt {

UMT_HOST_DEVICE int pad_to_tile(int n) { return (n + 15) / 16 * 16; }

template <class T>
struct Tile {
  T* values;
  int64_t stride;
  int rows, columns;

  UMT_HOST_DEVICE T* operator[](int row) const { return values + row * stride; }
};

// Allocates tiles from a workspace, with both dimensions padded. A null workspace only counts bytes.
template <class MmaBackend>
class TileAllocator {
 public:
  UMT_HOST_DEVICE explicit TileAllocator(void* workspace)
      : base_(static_cast<char*>(workspace)), used_bytes_(-reinterpret_cast<uintptr_t>(workspace) % kCacheLineBytes) {}

  template <class T>
  UMT_HOST_DEVICE Tile<T> allocate(int rows, int columns) {
    const int stride = pad_to_tile(columns) + MmaBackend::kRowPadding;
    T* values = base_ ? reinterpret_cast<T*>(base_ + used_bytes_) : nullptr;
    used_bytes_ += sizeof(T) * pad_to_tile(rows) * stride;
    return {values, stride, rows, columns};
  }

  UMT_HOST_DEVICE int64_t get_word_count() const { return (used_bytes_ + kCacheLineBytes) / 4; }

 private:
  static constexpr int kCacheLineBytes = 64;
  char* base_;
  int64_t used_bytes_;
};

}  // namespace umt
