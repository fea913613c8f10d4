// Attention through cuDNN's graph API, which can add the backward pass's terms in a fixed order. ATen does
// not offer that: its deterministic mode refuses cuDNN.

#define NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
#define CUDNN_FRONTEND_SKIP_JSON_LIB

#include <ATen/cudnn/Handle.h>
#include <c10/cuda/CUDAGuard.h>
#include <cudnn_frontend.h>

#include "lib/base/random.h"
#include "lib/training/attention_workspace.h"
#include "trainer-image/runtime/comm/saved_value.h"
#include "trainer-image/runtime/device/device.h"
#include "trainer-image/runtime/ops/attention_kernels.h"
#include "trainer-image/runtime/ops/fused.h"

// The frontend looks cuDNN's functions up in this, the library that LibTorch has loaded.
void* cudnn_frontend::cudnn_dlhandle = dlopen("libcudnn.so.9", RTLD_LAZY);

namespace deepscale::fused {
namespace {

namespace fe = cudnn_frontend;
using Tensors = std::vector<Tensor>;
using Node = std::shared_ptr<fe::graph::Tensor_attributes>;

/// A tensor's place in a list, which gives its id in a graph. The forward pass has those up to kLogSums.
enum Slot { kQ, kK, kV, kOutput, kLogSums, kOutputGradient, kDq, kDk, kDv, kScale, kSeed, kOffset };

constexpr int64_t id_of(int slot) { return slot + 1; }

/// The forward or the backward pass, for tensors of the sizes and strides of those that it was built with.
class Graph {
 public:
  Graph(const Tensors& all, const AttentionSpec& spec) : is_square_(all[kQ].size(2) == all[kK].size(2)) {
    graph_
        .set_io_data_type(all[kQ].scalar_type() == torch::kHalf ? fe::DataType_t::HALF
                                                                : fe::DataType_t::BFLOAT16)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    const auto describe = [&](const Node& node, Slot slot) {
      node->set_uid(id_of(slot)).set_dim(all[slot].sizes().vec()).set_stride(all[slot].strides().vec());
      if (slot == kLogSums) node->set_data_type(fe::DataType_t::FLOAT);
      return node;
    };
    const auto input = [&](Slot slot) {
      return graph_.tensor(*describe(std::make_shared<fe::graph::Tensor_attributes>(), slot));
    };
    if (all.size() == kLogSums + 1) {
      const auto options = configured(fe::graph::SDPA_attributes().set_generate_stats(true), spec);
      const auto [output, log_sums] = graph_.sdpa(input(kQ), input(kK), input(kV), options);
      describe(output, kOutput)->set_output(true);
      describe(log_sums, kLogSums)->set_output(true);
    } else {
      const auto options =
          configured(fe::graph::SDPA_backward_attributes().set_deterministic_algorithm(true), spec);
      const auto [dq, dk, dv] = graph_.sdpa_backward(input(kQ), input(kK), input(kV), input(kOutput),
                                                     input(kOutputGradient), input(kLogSums), options);
      describe(dq, kDq)->set_output(true);
      describe(dk, kDk)->set_output(true);
      describe(dv, kDv)->set_output(true);
    }
    fe::error_t status = graph_.build(at::native::getCudnnHandle(), {fe::HeurMode_t::A});
    TORCH_CHECK_NOT_IMPLEMENTED(status.is_good(), status.get_message());
  }

  int64_t workspace_bytes() const { return graph_.get_workspace_size(); }

  void run(const Tensors& all, const AttentionSpec& spec, uint64_t seed) const {
    auto scale = static_cast<float>(spec.scale);
    std::unordered_map<int64_t, void*> pointers = {{id_of(kScale), &scale}};
    for (int slot = 0; slot < std::ssize(all); ++slot) pointers[id_of(slot)] = all[slot].data_ptr();
    Tensor on_device;
    Tensor offset;
    if (spec.dropout.rate > 0) {
      on_device = torch::full({1}, static_cast<int64_t>(seed >> 1), all[kQ].options().dtype(torch::kLong));
      offset = torch::zeros_like(on_device);
      pointers.insert({{id_of(kSeed), on_device.data_ptr()}, {id_of(kOffset), offset.data_ptr()}});
    }
    const Tensor workspace = torch::empty({workspace_bytes()}, all[kQ].options().dtype(torch::kByte));
    fe::error_t status = graph_.execute(at::native::getCudnnHandle(), pointers, workspace.data_ptr());
    TORCH_CHECK(status.is_good(), "cuDNN: ", status.get_message());
  }

 private:
  template <typename Options>
  Options configured(Options options, const AttentionSpec& spec) {
    const auto scalar = [&](Slot slot, fe::DataType_t type) {
      return graph_.tensor(fe::graph::Tensor_attributes()
                               .set_uid(id_of(slot))
                               .set_dim({1, 1, 1, 1})
                               .set_stride({1, 1, 1, 1})
                               .set_data_type(type)
                               .set_is_pass_by_value(slot == kScale));
    };
    // The scale is an argument, because some models have one for each layer.
    options.set_attn_scale(scalar(kScale, fe::DataType_t::FLOAT));
    is_square_ ? options.set_causal_mask(true) : options.set_causal_mask_bottom_right(true);
    if (spec.window > 0) options.set_diagonal_band_left_bound(static_cast<int>(spec.window));
    if (spec.dropout.rate > 0) {
      options.set_dropout(static_cast<float>(spec.dropout.rate), scalar(kSeed, fe::DataType_t::INT64),
                          scalar(kOffset, fe::DataType_t::INT64));
    }
    return options;
  }

  bool is_square_;
  fe::graph::Graph graph_;
};

/// Both passes, which take the heads a part at a time.
class Plan {
 public:
  Plan(const Heads& heads, const AttentionSpec& spec)
      : whole_{heads.keys.size(0), heads.keys.size(1)},
        part_(attention_part(whole_, heads.sharing(), heads.keys.size(2))) {
    Tensors all = with_outputs(heads);
    forward_.emplace(part_of(all, 0, 0), spec);
    add_gradients(all, all[kOutput]);
    backward_.emplace(part_of(all, 0, 0), spec);
    const auto linear_bytes = static_cast<int64_t>(8 * heads.queries.nbytes());
    TORCH_CHECK_NOT_IMPLEMENTED(backward_->workspace_bytes() <= kAttentionWorkspaceLimit + linear_bytes,
                                "the sequence is too long for its workspace");
  }

  /// Gives the tensors of the forward pass.
  Tensors forward(const Heads& heads, const AttentionSpec& spec) const {
    Tensors all = with_outputs(heads);
    run(*forward_, all, spec);
    return all;
  }

  Gradients backward(Tensors all, const Tensor& output_gradient, const AttentionSpec& spec) const {
    const bool is_like_output = output_gradient.strides() == all[kOutput].strides();
    add_gradients(all, is_like_output
                           ? output_gradient
                           : empty_heads(all[kOutput], all[kOutput].size(3)).copy_(output_gradient));
    run(*backward_, all, spec);
    return {all[kDq], all[kDk], all[kDv]};
  }

 private:
  /// Each part's log-sum-exps are a contiguous tensor of their own, as cuDNN needs them.
  Tensors with_outputs(const Heads& heads) const {
    const auto& [queries, keys, values] = heads;
    const Tensor log_sums =
        torch::empty({whole_.samples / part_.samples, whole_.key_heads / part_.key_heads, part_.samples,
                      part_.key_heads * heads.sharing(), queries.size(2), 1},
                     queries.options().dtype(torch::kFloat));
    return {queries, keys, values, empty_heads(queries, values.size(3)), log_sums};
  }

  static void add_gradients(Tensors& all, Tensor output_gradient) {
    all.push_back(std::move(output_gradient));
    for (const Slot slot : {kQ, kK, kV}) all.push_back(empty_heads(all[slot], all[slot].size(3)));
  }

  Tensors part_of(Tensors all, int64_t sample, int64_t key_head) const {
    for (int slot = 0; slot < std::ssize(all); ++slot) {
      Tensor& tensor = all[slot];
      const int64_t sharing = tensor.size(1) / whole_.key_heads;
      tensor = slot == kLogSums ? tensor[sample / part_.samples][key_head / part_.key_heads]
                                : tensor.narrow(0, sample, part_.samples)
                                      .narrow(1, key_head * sharing, part_.key_heads * sharing);
    }
    // A part of log-sum-exps of an odd length would not be aligned.
    TORCH_CHECK_NOT_IMPLEMENTED(part_ == whole_ || all[kLogSums].nbytes() % 16 == 0,
                                "its parts are not aligned");
    return all;
  }

  void run(const Graph& graph, const Tensors& all, const AttentionSpec& spec) const {
    const c10::cuda::CUDAGuard guard(all[kQ].device());
    const auto& offsets = spec.dropout.offsets;
    const uint64_t seed = spec.dropout.seed + Heads{all[kQ], all[kK]}.first_query();
    for (int64_t sample = 0; sample < whole_.samples; sample += part_.samples) {
      for (int64_t head = 0; head < whole_.key_heads; head += part_.key_heads) {
        graph.run(part_of(all, sample, head), spec,
                  random_bits(random_bits(seed, offsets[0] + sample), offsets[1] + head));
      }
    }
  }

  AttentionPart whole_;
  AttentionPart part_;
  std::optional<Graph> forward_;
  std::optional<Graph> backward_;
};

struct CudnnAttention : torch::autograd::Function<CudnnAttention> {
  struct Call {
    std::shared_ptr<const Plan> plan;
    AttentionSpec spec;
  };

  static Tensor forward(Context* context, const Tensor& queries, const Tensor& keys, const Tensor& values,
                        const Call& call) {
    const Tensors all = call.plan->forward({queries, keys, values}, call.spec);
    context->save_for_backward(all);
    save_value(context, call);
    return all[kOutput];
  }

  static Gradients backward(Context* context, const Gradients& given) {
    const auto& [plan, spec] = saved_value<Call>(context);
    Gradients gradients = plan->backward(context->get_saved_variables(), given[0], spec);
    gradients.emplace_back();
    return gradients;
  }
};

}  // namespace

Attention plan_cudnn_attention(const Heads& heads, const AttentionSpec& spec) {
  TORCH_CHECK_NOT_IMPLEMENTED(!spec.records, "records share a sample");
  TORCH_CHECK_NOT_IMPLEMENTED(fe::cudnn_dlhandle != nullptr, "cuDNN 9 is not installed");
  TORCH_CHECK_NOT_IMPLEMENTED(is_hopper_or_blackwell(heads.keys.device()),
                              "it has no fixed order on this GPU");
  for (const Tensor& each : {heads.queries, heads.keys, heads.values})
    TORCH_CHECK_NOT_IMPLEMENTED(each.storage_offset() % 8 == 0, "the heads are not aligned");
  const c10::cuda::CUDAGuard guard(heads.keys.device());
  const torch::NoGradGuard no_gradients;
  return [plan = std::make_shared<const Plan>(heads, spec)](const Heads& given, const AttentionSpec& own) {
    return CudnnAttention::apply(given.queries, given.keys, given.values, CudnnAttention::Call{plan, own});
  };
}

}  // namespace deepscale::fused
