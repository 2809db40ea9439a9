// Counter-based random numbers: the same bits on any device and with any number of threads.
// fairseq_umt/ops/random.py is the same generator in PyTorch.
#pragma once

#include "kernel.h"

namespace umt {

struct Random {
  uint32_t key;

  // Chris Wellons's public-domain lowbias32 constants.
  static UMT_HOST_DEVICE uint32_t mix(uint32_t x) {
    x = (x ^ (x >> 16)) * 0x7feb352dU;
    x = (x ^ (x >> 15)) * 0x846ca68bU;
    return x ^ (x >> 16);
  }

  static UMT_HOST_DEVICE Random from_seed(int64_t seed) { return Random{0}.fold_in(seed); }

  UMT_HOST_DEVICE Random fold_in(int64_t data) const {
    return {mix(mix(key + 0x9e3779b9U + static_cast<uint32_t>(data)) ^ static_cast<uint32_t>(data >> 32))};
  }

  // Returns 24 bits, so that the value is exactly representable as a float.
  UMT_HOST_DEVICE int32_t random_bits(uint32_t counter) const { return mix(key ^ (counter * 0x9e3779b9U)) >> 8; }
  UMT_HOST_DEVICE float uniform(uint32_t counter) const { return random_bits(counter) * (1.f / (1 << 24)); }
  UMT_HOST_DEVICE int64_t randint(uint32_t counter, int64_t n) const { return (random_bits(counter) * n) >> 24; }
};

}  // namespace umt
