#include "trainer-image/runtime/comm/collectives.h"

#include "trainer-image/runtime/comm/saved_value.h"

namespace deepscale {
namespace {

using Transfer = std::function<torch::Tensor(const torch::Tensor&)>;

struct Paired : torch::autograd::Function<Paired> {
  static torch::Tensor forward(torch::autograd::AutogradContext* context, const torch::Tensor& input,
                               const Transfer& there, const Transfer& back) {
    save_value(context, back);
    return there(input);
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    return {saved_value<Transfer>(context)(gradients[0]), {}, {}};
  }
};

torch::Tensor paired(const torch::Tensor& input, const Group& group, const Transfer& there,
                     const Transfer& back) {
  return group.size() == 1 ? input : Paired::apply(input, there, back);
}

/// A copy with the positions first, so that each rank's are contiguous, and padded so that all have as many.
torch::Tensor positions_first(const torch::Tensor& whole, const Group& group) {
  std::vector<int64_t> shape = whole.transpose(0, 1).sizes().vec();
  shape[0] = (shape[0] + group.size() - 1) / group.size() * group.size();
  torch::Tensor copy = torch::empty(shape, whole.options());
  copy.slice(0, whole.size(1)).zero_();
  copy.slice(0, 0, whole.size(1)).copy_(whole.transpose(0, 1));
  return copy;
}

torch::Tensor batch_first(const torch::Tensor& tensor) {
  return tensor.transpose(0, 1).clone(torch::MemoryFormat::Contiguous);
}

Transfer gathering(const Group& group, int64_t length) {
  return [=](const torch::Tensor& own) {
    std::vector<int64_t> shape = own.transpose(0, 1).sizes().vec();
    shape[0] *= group.size();
    const torch::Tensor whole = torch::empty(shape, own.options());
    group.own_shard(whole).copy_(own.transpose(0, 1));
    group.all_gather(whole).wait();
    return batch_first(whole.slice(0, 0, length));
  };
}

Transfer scattering(const Group& group) {
  return [=](const torch::Tensor& term) {
    const torch::Tensor whole = positions_first(term, group);
    group.reduce_scatter(whole).wait();
    return batch_first(group.own_shard(whole));
  };
}

Transfer summing(const Group& group) {
  return [=](const torch::Tensor& own) {
    torch::Tensor total = own.clone(torch::MemoryFormat::Contiguous);
    group.all_reduce(total).wait();
    return total;
  };
}

}  // namespace

torch::Tensor own_sequence_shard(const torch::Tensor& whole, const Group& group) {
  return group.size() == 1 ? whole : batch_first(group.own_shard(positions_first(whole, group)));
}

torch::Tensor all_gather_sequence(const torch::Tensor& own, const Group& group, int64_t length) {
  return paired(own, group, gathering(group, length), scattering(group));
}

torch::Tensor reduce_scatter_sequence(const torch::Tensor& term, const Group& group) {
  return paired(term, group, scattering(group), gathering(group, term.size(1)));
}

torch::Tensor all_reduce_terms(const torch::Tensor& term, const Group& group) {
  return paired(term, group, summing(group), [](const torch::Tensor& gradient) { return gradient; });
}

torch::Tensor all_reduce_parts(const torch::Tensor& term, const Group& group) {
  return paired(term, group, summing(group), summing(group));
}

torch::Tensor all_to_all_rows(const torch::Tensor& rows, const Group& group, const std::vector<int64_t>& sent,
                              const std::vector<int64_t>& received) {
  return paired(
      rows, group,
      [&](const torch::Tensor& there) { return group.all_to_all(there.contiguous(), sent, received); },
      [group, sent = received, received = sent](const torch::Tensor& back) {
        return group.all_to_all(back.contiguous(), sent, received);
      });
}

}  // namespace deepscale
