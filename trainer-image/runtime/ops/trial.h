#pragma once

// Runs operations on random inputs that are the same each time, so that their forms can be compared.

#include <deque>
#include <span>

#include "lib/model/box.h"
#include "trainer-image/runtime/ops/gradient_sum.h"
#include "trainer-image/runtime/ops/operations.h"

namespace deepscale {

using Results = std::vector<torch::Tensor>;

inline constexpr const char* kDiffers = "it differs from the plain form";
inline constexpr const char* kDoesNotRepeat = "it does not repeat its bits";

/// Whether any error is more than rounding to `type` explains: at its largest, or on the whole.
bool differs(const Results& found, const Results& wanted, torch::ScalarType type);
bool are_same_bits(const Results& first, const Results& second);

/// A generator of its own, with a fixed seed.
at::Generator trial_generator(torch::Device device);

/// For find_records: a long record, and then ever longer ones from a single position on, unlike in each
/// sample.
torch::Tensor trial_positions(int64_t batch, int64_t length);

struct TrialSizes {
  int64_t batch, length, hidden, intermediate, heads, key_value_heads, head_size, pairs, vocabulary, experts;
};

/// The first are no multiples of a vector or a warp. The second reach the loads of 16 bytes, blocks of
/// several warps, and the grouped product.
inline constexpr std::array kStartUpSizes = {TrialSizes{2, 70, 77, 45, 6, 3, 13, 5, 77, 3},
                                             TrialSizes{1, 40, 264, 272, 4, 2, 32, 8, 264, 4}};

/// Each method tries one operation in all its variants, and returns the outputs and the gradients. One trial
/// serves one call.
class Trial {
 public:
  /// The inputs are rounded to `rounding`, and then given in `type`.
  Trial(const Operations& operations, torch::Device device, const TrialSizes& sizes,
        torch::ScalarType rounding, torch::ScalarType type);

  Results linear();
  Results embedding();
  Results norm();
  Results dropout();
  Results rotate();
  Results rotate_heads();
  Results activated_linear();
  Results experts();
  Results attention();
  Results head_loss();
  Results squared_norm();
  Results adamw();

 private:
  torch::Tensor random(torch::IntArrayRef shape, double deviation = 1);
  torch::Tensor input(torch::IntArrayRef shape, double deviation = 1);
  /// An input whose gradient goes to a sum that is not zero at first, as under an optimizer.
  torch::Tensor parameter(torch::IntArrayRef shape, double deviation = 1);
  Weights weights(int64_t inputs, int64_t outputs, bool is_like_gpt2);
  Adapter adapter(int64_t inputs, Range outputs, double dropout_rate, int64_t experts = 1);
  /// Frozen, with two adapters that leave an output out.
  Weights adapted_weights(int64_t inputs, int64_t outputs, double dropout_rate);
  Angles angles(bool is_adjacent);
  /// Makes a backward pass, and keeps the outputs and the gradients of the inputs made since the last one.
  void finish(const Results& outputs, Results gradients = {});

  const Operations& operations_;
  torch::Device device_;
  TrialSizes sizes_;
  torch::ScalarType rounding_;
  torch::ScalarType type_;
  at::Generator generator_;
  Results inputs_;
  std::deque<GradientCollector> collectors_;
  Results results_;
};

}  // namespace deepscale
