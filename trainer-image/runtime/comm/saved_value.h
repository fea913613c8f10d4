#pragma once

// Keeps a value of any type from an autograd Function's forward pass for its backward pass. A tensor in it is
// not checked for changes, so it must be neither an output nor one that is changed in place.

#include <torch/csrc/autograd/custom_function.h>

namespace deepscale {

template <typename T>
struct SavedValue : torch::CustomClassHolder {
  explicit SavedValue(T value) : value(std::move(value)) {}
  T value;
};

/// A context holds one.
template <typename T>
void save_value(torch::autograd::AutogradContext* context, T value) {
  context->saved_data["value"] =
      c10::IValue::make_capsule(c10::make_intrusive<SavedValue<T>>(std::move(value)));
}

template <typename T>
const T& saved_value(torch::autograd::AutogradContext* context) {
  return static_cast<const SavedValue<T>&>(*context->saved_data["value"].toCapsule()).value;
}

}  // namespace deepscale
