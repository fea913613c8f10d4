#include "cli/plan/dlcalc_file.h"

#include <algorithm>
#include <cmath>

#include "lib/base/fields.h"
#include "lib/base/format.h"
#include "lib/base/text.h"

namespace deepscale::cli {
namespace {

constexpr int64_t kLargestWidth = 1 << 20;
constexpr int64_t kLargestCount = 4096;  // of layers, heads and experts
constexpr int64_t kMostDevices = 1 << 22;

class DlcalcReader {
 public:
  DlcalcReader(const Json& document, const planner::Engine& engine) : document_(document) {
    file_.work.engine = engine;
  }

  DlcalcFile read() {
    section("", {"model", "parallelism", "performance", "data", "hardware", "cross_dc"});
    read_model();
    read_parallelism();
    read_data();
    const Fields performance = section("performance", {"activation_checkpointing_type"});
    // Selective recompute spares attention's scores, which a fused kernel does not keep anyway.
    const std::string recompute = performance.choice(
        "activation_checkpointing_type", {"none", "selective", "super-selective", "full"}, "none");
    file_.work.recompute = recompute == "full";
    file_.work.recomputes_elementwise = recompute == "super-selective";
    file_.node_type = section("hardware", {"node_type"}).text("node_type");
    if (!at_path(document_, "cross_dc").is_null()) read_sites();
    return std::move(file_);
  }

 private:
  Fields section(const std::string& path, const Fields::Names& known) {
    const Json& object = path.empty() ? document_ : at_path(document_, path);
    Fields fields(object, path);
    for (const auto& [key, value] : object.items()) {
      if (std::ranges::count(known, key) > 0) continue;
      const std::string nearest = nearest_word(key, known);
      file_.notes.push_back(formatted("{}{}{} has no effect{}", path, path.empty() ? "" : ".",
                                      shorten(key, 60),
                                      nearest.empty() ? "" : ". Did you mean " + nearest + "?"));
    }
    return fields;
  }

  static bool required_flag(const Fields& fields, const char* key) {
    if (!fields.has(key)) fields.fail(key, "is required, and must be true or false");
    return fields.flag(key, false);
  }

  static void require_divisor(const Fields& fields, const char* key, int64_t divisor, int64_t of,
                              std::string_view what) {
    if (of % divisor != 0)
      fields.fail(key, formatted("{} is {}, which {} does not divide", what, of, divisor));
  }

  /// A Llama or a Mixtral, with the parts that the file leaves out removed.
  void read_model() {
    const Fields fields =
        section("model", {"n_layers", "hidden_sz", "inter_sz", "n_q_heads", "n_kv_heads", "head_dim",
                          "vocab_sz", "glu", "rotary_embeds", "dropout", "tie_embeddings", "moe"});
    ModelConfig& model = file_.model =
        parse_inline_model({{"model_type", fields.has("moe") ? "mixtral" : "llama"}});
    model.layers = fields.integer("n_layers", 1, {}, kLargestCount);
    model.hidden = model.embedding_size = fields.integer("hidden_sz", 1, {}, kLargestWidth);
    model.intermediate = fields.integer("inter_sz", 1, {}, kLargestWidth);
    model.vocabulary = fields.integer("vocab_sz", 1, {}, 16 * kLargestWidth);
    AttentionConfig& attention = model.attention;
    attention.heads = fields.integer("n_q_heads", 1, {}, kLargestCount);
    attention.key_value_heads = fields.integer("n_kv_heads", 1, {}, kLargestCount);
    attention.head_size = attention.value_size = fields.integer("head_dim", 1, {}, kLargestCount);
    require_divisor(fields, "n_kv_heads", attention.key_value_heads, attention.heads, "n_q_heads");
    if (!required_flag(fields, "glu")) model.names.gate = model.names.expert_gate = "";
    if (!required_flag(fields, "rotary_embeds")) model.names.positions = "positions";
    if (required_flag(fields, "dropout")) model.dropout.residual = 0.1;
    model.tied_embeddings = required_flag(fields, "tie_embeddings");
    if (fields.has("moe")) read_experts();
  }

  void read_experts() {
    const Fields fields = section("model.moe", {"n_experts", "expert_inter_sz", "experts_per_token",
                                                "capacity_factor", "moe_frequency", "expert_tp_degree"});
    const int64_t layers = file_.model.layers;
    MixtureConfig& mixture = file_.model.mixture;
    mixture.experts = fields.integer("n_experts", 1, {}, std::min(kLargestCount, 300'000 / layers));
    mixture.intermediate = fields.integer("expert_inter_sz", 1, {}, kLargestWidth);
    mixture.per_token = fields.integer("experts_per_token", 1, {}, mixture.experts);
    const double share = fields.positive("moe_frequency");
    if (share > 1 || share * layers < 0.5)
      fields.fail("moe_frequency",
                  "must be the share of the layers that have experts: at most 1, and one layer at least");
    for (int64_t layer = 0; layer < layers - std::llround(share * layers); ++layer)
      mixture.dense_layers.insert(layer);
    file_.work.expert_capacity = fields.positive("capacity_factor");
    if (file_.work.expert_capacity > 1000) fields.fail("capacity_factor", "must be at most 1000");
    file_.work.expert_tensor = static_cast<int>(fields.integer("expert_tp_degree", 1, {}, kLargestCount));
  }

  void read_parallelism() {
    const Fields fields = section("parallelism", {"tp", "pp", "dp", "vpp", "sp", "zero_level", "cp", "ep",
                                                  "n_param_buckets", "bucket_size_mb"});
    const auto degree = [&](const char* key, std::optional<int64_t> fallback = {}) {
      return static_cast<int>(fields.integer(key, 1, fallback, kMostDevices));
    };
    const ModelConfig& model = file_.model;
    planner::Workload& work = file_.work;
    Layout& layout = work.layout = {degree("dp"), degree("tp"), degree("pp"), degree("ep", 1)};
    layout.context = degree("cp", 1);
    layout.virtual_stages = degree("vpp");
    if (1.0 * layout.data * layout.tensor * layout.pipeline * layout.context > kMostDevices)
      fields.fail("dp", formatted("tp * cp * pp * dp must be at most {}", kMostDevices));
    work.engine.splits_sequence = required_flag(fields, "sp");
    work.zero.stage = static_cast<int>(fields.integer("zero_level", 0, {}, 3));

    require_divisor(fields, "tp", layout.tensor, model.attention.key_value_heads, "model.n_kv_heads");
    require_divisor(fields, "pp", int64_t{layout.pipeline} * layout.virtual_stages, model.layers,
                    "pp * vpp must divide the layers: model.n_layers");
    if (model.mixture.experts == 0 && layout.expert > 1) fields.fail("ep", "the model has no moe. Remove it");
    if (model.mixture.experts > 0) {
      require_divisor(fields, "ep", layout.expert, model.mixture.experts, "model.moe.n_experts");
      require_divisor(fields, "ep", int64_t{layout.expert} * work.expert_tensor,
                      int64_t{layout.replicas()} * layout.tensor,
                      "experts use the same devices, with ep * expert_tp_degree: dp * cp * tp");
    }
    if (fields.has("n_param_buckets")) {
      const ModelBlocks blocks(model);
      const Holding held =
          blocks.holdings(layout, work.expert_tensor).on(blocks.stages(layout.pipeline).front());
      work.engine.bucket_elements = std::ceil(static_cast<double>(held.total()) / degree("n_param_buckets"));
    } else if (fields.has("bucket_size_mb")) {
      work.engine.bucket_elements = fields.positive("bucket_size_mb") * 1e6 / work.gradient_bytes();
    }
  }

  void read_data() {
    const Fields fields = section("data", {"gbs", "seqlen", "microbatch_sz"});
    planner::Workload& work = file_.work;
    work.global_batch_size = fields.integer("gbs", 1);
    work.sequence_length = file_.model.context = fields.integer("seqlen", 1, {}, 128 * kLargestWidth);
    work.micro_batch_size = fields.integer("microbatch_sz", 1);
    require_divisor(fields, "gbs", work.micro_batch_size * work.layout.data, work.global_batch_size,
                    "dp * microbatch_sz must divide the batch: gbs");
  }

  void read_sites() {
    const Fields fields =
        section("cross_dc", {"n_dcs", "interconnect_bandwidth_gbps", "interconnect_latency_s"});
    file_.work.sites = {static_cast<int>(fields.integer("n_dcs", 1, {}, file_.work.layout.replicas())),
                        fields.positive("interconnect_bandwidth_gbps") * 1e9 / 8,
                        fields.non_negative("interconnect_latency_s")};
  }

  const Json& document_;
  DlcalcFile file_;
};

}  // namespace

DlcalcFile parse_dlcalc_file(const Json& document, const planner::Engine& engine) {
  return DlcalcReader(document, engine).read();
}

}  // namespace deepscale::cli
