// Linear layers, alone or after an activation, for one matrix or for a matrix of each expert.

#include "trainer-image/runtime/comm/saved_value.h"
#include "trainer-image/runtime/device/device.h"
#include "trainer-image/runtime/ops/adapter_terms.h"
#include "trainer-image/runtime/ops/fused.h"
#include "trainer-image/runtime/ops/gradient_sum.h"

namespace deepscale::fused {
namespace {

/// Multiplies rows by a weight, forward and backward.
class Product {
 public:
  explicit Product(bool transposed) : transposed_(transposed) {}

  /// For experts. Unless ATen has one kernel for them all, the host waits here to learn each one's rows.
  Product(const Tensor& ends, const ExpertWeights& weights) : experts_(ends.numel()) {
    const bool is_aligned = weights.down.size(1) % 8 == 0 && weights.inner.size(1) % 8 == 0 &&
                            (weights.adapters.empty() || weights.adapters.front().b.size(1) % 8 == 0);
    is_grouped_ = weights.down.scalar_type() == torch::kBFloat16 && weights.down.numel() > 0 && is_aligned &&
                  experts_ < kGroupLimit && (ends.is_cpu() || is_hopper_or_blackwell(ends.device()));
    ends_ = is_grouped_ ? ends : ends.cpu();
  }

  int64_t inputs(const Tensor& weight) const { return weight.size(transposed_ ? 0 : 1); }

  Tensor forward(const Tensor& rows, const Tensor& weight, const std::optional<Tensor>& bias) const {
    if (experts_ > 0) return by_expert(rows, stacked(weight).mT());
    const Tensor matrix = transposed_ ? weight : weight.t();
    return bias ? torch::addmm(*bias, rows, matrix) : rows.mm(matrix);
  }

  Tensor input_gradient(const Tensor& gradient, const Tensor& weight) const {
    if (experts_ > 0) return by_expert(gradient, stacked(weight));
    return gradient.mm(transposed_ ? weight.t() : weight);
  }

  /// What a backward pass must return for the weight.
  Tensor weight_gradient(const Tensor& gradient, const Tensor& rows, const Tensor& weight) const {
    return add_to_sum(weight, [&](const Tensor& sum) {
      if (experts_ == 0)
        return transposed_ ? add_product(sum, rows.t(), gradient) : add_product(sum, gradient.t(), rows);
      if (is_grouped_ && rows.size(0) > 0) {  // this product cannot add to what is there
        const Tensor terms = at::_grouped_mm(gradient.t(), rows, ends_).contiguous();
        const int64_t count = weight.numel() / experts_;
        return launch_like<kernels::AddExpertTerms>(terms, experts_ * kernels::flat_rows(count),
                                                    Elements{terms}, Elements{ends_}, Elements{sum}, count);
      }
      const Tensor sums = stacked(sum);
      for_each_expert(rows, [&](int64_t expert, const auto& own) {
        add_product(sums[expert], own(gradient).t(), own(rows));
      });
    });
  }

 private:
  static constexpr int64_t kGroupLimit = 1024;  // ATen's

  Tensor stacked(const Tensor& all) const {
    return all.view({experts_, all.size(0) / experts_, all.size(1)});
  }

  /// Calls `work` for each expert that has any of the rows, with a function that gives its part of a tensor.
  void for_each_expert(const Tensor& rows, const auto& work) const {
    const int* ends = ends_.const_data_ptr<int>();
    for (int64_t expert = 0, begin = 0; begin < rows.size(0); begin = ends[expert++]) {
      if (ends[expert] > begin)
        work(expert, [&](const Tensor& all) { return all.slice(0, begin, ends[expert]); });
    }
  }

  Tensor by_expert(const Tensor& rows, const Tensor& matrices) const {
    if (is_grouped_ && rows.size(0) > 0) return at::_grouped_mm(rows, matrices, ends_);
    Tensor results = torch::empty({rows.size(0), matrices.size(2)}, rows.options());
    for_each_expert(rows, [&](int64_t expert, const auto& own) {
      Tensor part = own(results);
      torch::mm_out(part, own(rows), matrices[expert]);
    });
    return results;
  }

  bool transposed_ = false;
  int64_t experts_ = 0;
  bool is_grouped_ = false;
  Tensor ends_;
};

/// With an activation it keeps only that function's input, and computes it again for the weight's gradient.
struct SummingLinear : torch::autograd::Function<SummingLinear> {
  struct Form {
    Product product;
    std::optional<Activation> activation;
    std::vector<Adapter> adapters;
  };

  static Tensor of(const Tensor& input, const Weights& weights, const Product& product,
                   std::optional<Activation> activation = {}) {
    std::vector<Tensor> factors;
    for (const Adapter& adapter : weights.adapters) factors.insert(factors.end(), {adapter.a, adapter.b});
    return apply(input, weights.weight, if_defined(weights.bias), Form{product, activation, weights.adapters},
                 at::TensorList(factors));
  }

  /// The last argument only joins the adapters' matrices to the graph.
  static Tensor forward(Context* context, const Tensor& input, const Tensor& weight,
                        const std::optional<Tensor>& bias, const Form& form, at::TensorList) {
    save_value(context, form);
    Tensor rows = rows_of(input);
    if (form.activation) {
      const int64_t width = form.product.inputs(weight);
      const Tensor inner = std::exchange(rows, torch::empty({rows.size(0), width}, rows.options()));
      launch_like<kernels::Activate>(inner, inner.size(0), Elements{inner}, Elements{rows}, width,
                                     *form.activation, inner.size(1) > width);
    }
    const Tensor output = form.product.forward(rows, weight, bias);
    const Tensor narrow = AdapterTerms(form.adapters, input.size(0)).forward(rows, output);
    context->save_for_backward({input, weight, bias.value_or(Tensor()), narrow});
    std::vector<int64_t> shape = input.sizes().vec();
    shape.back() = output.size(1);
    return at::_unsafe_view(output, shape);  // autograd would forbid changing a view in place
  }

  static Gradients backward(Context* context, const Gradients& given) {
    const auto saved = context->get_saved_variables();
    const auto& [input, weight, bias] = std::tie(saved[0], saved[1], saved[2]);
    const auto& [product, activation, adapters] = saved_value<Form>(context);
    const Tensor gradient = rows_of(given[0]);
    Tensor rows = rows_of(input);
    AdapterTerms terms(adapters, input.size(0));
    terms.start_backward(gradient, saved[3]);
    Gradients results(4);
    if (activation) {
      const Tensor inner = std::exchange(rows, product.input_gradient(gradient, weight));
      terms.add_input_gradient(rows);
      results[0] = torch::empty(input.sizes(), input.options());
      launch_like<kernels::ActivateBackward>(inner, inner.size(0), Elements{inner}, Elements{rows},
                                             Elements{results[0]}, rows.size(1), *activation,
                                             inner.size(1) > rows.size(1));
    } else if (context->needs_input_grad(0)) {
      results[0] = product.input_gradient(gradient, weight).view(input.sizes());
      terms.add_input_gradient(rows_of(results[0]));
    }
    if (context->needs_input_grad(1)) results[1] = product.weight_gradient(gradient, rows, weight);
    if (bias.defined() && context->needs_input_grad(2)) results[2] = gradient.sum(0);
    std::ranges::move(terms.finish_backward(rows), std::back_inserter(results));
    return results;
  }

  static Tensor rows_of(const Tensor& tensor) {
    return (tensor.dim() == 1 ? tensor.unsqueeze(0) : tensor.flatten(0, -2)).contiguous();
  }
};

}  // namespace

Tensor linear(const Tensor& input, const Weights& weights) {
  return SummingLinear::of(input, weights, Product(weights.transposed));
}

Tensor activated_linear(const Tensor& inner, Activation activation, const Weights& weights) {
  return SummingLinear::of(inner, weights, Product(weights.transposed), activation);
}

Tensor experts(const Tensor& rows, const Tensor& ends, const ExpertWeights& weights) {
  const Product product(ends, weights);
  const auto term = [&](size_t index, const Tensor& input, std::optional<Activation> activation = {}) {
    const Adapter& adapter = weights.adapters[index];
    return SummingLinear::of(SummingLinear::of(input, {adapter.a}, product, activation) * adapter.scale,
                             {adapter.b}, product);
  };
  Tensor inner = SummingLinear::of(rows, {weights.inner}, product);
  if (!weights.adapters.empty()) inner = inner + torch::cat({term(0, rows), term(1, rows)}, 1);
  const Tensor output = SummingLinear::of(inner, {weights.down}, product, weights.activation);
  return weights.adapters.empty() ? output : output + term(2, inner, weights.activation);
}

}  // namespace deepscale::fused
