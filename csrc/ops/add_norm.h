// Fused dropout, residual addition and layer normalization. The residual stream stays in float32,
// and the backward pass regenerates the dropout mask from the seed.
#pragma once

#include "../random.h"

namespace umt {

struct Dropout {
  const int64_t* seed;
  float dropout_probability;
  UMT_PARAMETERS(seed, dropout_probability)

  struct RowMask {
    Random random;
    float dropout_probability, scale;
    UMT_HOST_DEVICE float operator()(int i) const { return random.uniform(i) >= dropout_probability ? scale : 0.f; }
  };

  UMT_HOST_DEVICE RowMask get_row_mask(int64_t index) const {
    return {Random::from_seed(dropout_probability > 0 ? *seed : 0).fold_in(index), dropout_probability,
            1 / (1 - dropout_probability)};
  }
};

template <class scalar_t>
struct AddNorm {
  Dropout dropout;
  const scalar_t* branch;  // [row_count, embed_dim]
  const float* residual;   // [row_count, embed_dim]
  const float* weight;     // [embed_dim]
  const float* bias;       // [embed_dim]
  float* summed;           // [row_count, embed_dim]
  float* next_residual;    // [row_count, embed_dim] written only if post_norm
  scalar_t* normalized;    // [row_count, embed_dim]
  float* moments;          // [row_count, 2] mean, reciprocal standard deviation
  int embed_dim;
  float epsilon;
  bool post_norm;
  UMT_PARAMETERS(dropout, branch, residual, weight, bias, summed, next_residual, normalized, moments, embed_dim,
                 epsilon, post_norm)

  static constexpr int kBlockSize = 256;
  UMT_HOST_DEVICE int get_workspace_words() const { return embed_dim; }

  template <class Group>
  UMT_HOST_DEVICE void operator()(Group group, int64_t row, void* workspace) const {
    const int64_t offset = row * embed_dim;
    const auto dropout_scale = dropout.get_row_mask(row);
    float* x = static_cast<float*>(workspace);
    const float mean = group.sum(embed_dim, [&](int i) {
      return summed[offset + i] = x[i] =
                 load_readonly(residual, offset + i) + load_readonly(branch, offset + i) * dropout_scale(i);
    }) / embed_dim;
    const float variance = group.sum(embed_dim, [&](int i) { return (x[i] - mean) * (x[i] - mean); }) / embed_dim;
    const float scale = 1 / sqrtf(variance + epsilon);
    const auto y = [&](int i) { return (x[i] - mean) * scale * load_readonly(weight, i) + load_readonly(bias, i); };
    group.parallel_for(embed_dim, [&](int i) { store(normalized, offset + i, y(i)); });
    if (post_norm) group.parallel_for(embed_dim, [&](int i) { next_residual[offset + i] = y(i); });
    if (group.is_leader()) {
      moments[2 * row] = mean;
      moments[2 * row + 1] = scale;
    }
  }
};

// A work item is a chunk of `chunk_size` rows, with its own partial weight and bias gradients.
template <class scalar_t>
struct AddNormBackward {
  Dropout dropout;
  const scalar_t* grad_normalized;
  const float* grad_next_residual;
  const float* summed;
  const float* moments;
  const float* weight;
  scalar_t* grad_branch;
  float* grad_residual;
  float* grad_affine;  // [chunk_count, 2, embed_dim]
  int64_t row_count;
  int chunk_size, embed_dim;
  bool post_norm;
  UMT_PARAMETERS(dropout, grad_normalized, grad_next_residual, summed, moments, weight, grad_branch, grad_residual,
                 grad_affine, row_count, chunk_size, embed_dim, post_norm)

  static constexpr int kBlockSize = 256;
  UMT_HOST_DEVICE int get_workspace_words() const { return 4 * embed_dim; }

  template <class Group>
  UMT_HOST_DEVICE void operator()(Group group, int64_t chunk, void* workspace) const {
    // Each thread accesses only its own columns of these arrays, so no barrier is needed.
    float* weight_sum = static_cast<float*>(workspace);
    float *bias_sum = weight_sum + embed_dim, *x_hat = bias_sum + embed_dim, *gradient = x_hat + embed_dim;
    group.parallel_for(embed_dim, [&](int i) { weight_sum[i] = bias_sum[i] = 0; });
    const float post_norm_factor = post_norm, pre_norm_factor = !post_norm;
    for (int64_t row = chunk * chunk_size; row < (chunk + 1) * chunk_size && row < row_count; ++row) {
      const int64_t offset = row * embed_dim;
      const float mean = moments[2 * row], scale = moments[2 * row + 1];
      const float mean_gradient = group.sum(embed_dim, [&](int i) {
        const float grad_output = load_readonly(grad_normalized, offset + i) +
                                  post_norm_factor * load_readonly(grad_next_residual, offset + i);
        x_hat[i] = (load_readonly(summed, offset + i) - mean) * scale;
        weight_sum[i] += grad_output * x_hat[i];
        bias_sum[i] += grad_output;
        return gradient[i] = grad_output * load_readonly(weight, i);
      }) / embed_dim;
      const float mean_projection = group.sum(embed_dim, [&](int i) { return gradient[i] * x_hat[i]; }) / embed_dim;
      const auto dropout_scale = dropout.get_row_mask(row);
      group.parallel_for(embed_dim, [&](int i) {
        const float total = (gradient[i] - mean_gradient - x_hat[i] * mean_projection) * scale +
                            pre_norm_factor * load_readonly(grad_next_residual, offset + i);
        grad_residual[offset + i] = total;
        store(grad_branch, offset + i, total * dropout_scale(i));
      });
    }
    group.parallel_for(embed_dim, [&](int i) {
      grad_affine[2 * chunk * embed_dim + i] = weight_sum[i];
      grad_affine[(2 * chunk + 1) * embed_dim + i] = bias_sum[i];
    });
  }
};

}  // namespace umt
