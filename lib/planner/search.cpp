#include "lib/planner/search.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/training/fit.h"

namespace deepscale::planner {
namespace {

constexpr int64_t kLargestMicroBatch = 64;
constexpr int kMostStages = 256;
constexpr int kMostVirtualStages = 16;
// With fewer tokens of a sequence on each rank, attention's kernels fall short of the rate that is assumed.
constexpr int64_t kShortestShare = 2048;
constexpr int kMostRanksSuggested = 1 << 17;

/// Calls `visit` for each setting that `freedom` allows in the layout, the plainest first.
void each_setting(Workload work, const Freedom& freedom, const std::function<void(const Workload&)>& visit) {
  if (work.global_batch_size % work.layout.data != 0) return;
  const int64_t local_batch = work.global_batch_size / work.layout.data;
  const Workload given = work;
  const int highest =
      work.layout.pipeline > 1 ? work.engine.highest_zero_stage_in_pipeline : work.engine.highest_zero_stage;
  const Range sizes = freedom.micro_batch ? Range{1, std::min(local_batch, kLargestMicroBatch) + 1}
                                          : Range{given.micro_batch_size, given.micro_batch_size + 1};
  for (const bool recompute : {false, true}) {
    if (!freedom.recompute && recompute != given.recompute) continue;
    work.recompute = recompute;
    for (int stage = given.zero.offload_parameters ? 3 : 0; stage <= highest; ++stage) {
      if (!freedom.zero_stage && stage != given.zero.stage) continue;
      work.zero.stage = stage;
      for (work.micro_batch_size = sizes.begin; work.micro_batch_size < sizes.end; ++work.micro_batch_size) {
        if (local_batch % work.micro_batch_size == 0) visit(work);
      }
    }
  }
}

std::vector<int> contexts_to_try(const Workload& work) {
  if (!work.engine.is_searched_in_all_degrees) return {work.layout.context};
  std::vector<int> contexts = divisors(work.layout.ranks());
  std::erase_if(contexts, [&](int each) { return each > 1 && work.sequence_length / each < kShortestShare; });
  return contexts;
}

/// For each size of the longest chunk, the fewest that give it.
std::vector<int> virtual_stages_to_try(const ModelConfig& model, const Workload& work, int stages) {
  if (!work.engine.is_searched_in_all_degrees) {
    const int given = work.layout.virtual_stages;
    return given == 1 || model.layers % (int64_t{stages} * given) == 0 ? std::vector{given}
                                                                       : std::vector<int>();
  }
  const auto longest = [&](int64_t count) { return share_of(model.layers, stages * count, 0).size(); };
  std::vector counts = {1};
  for (int count = 2; stages > 1 && count <= std::min<int64_t>(kMostVirtualStages, model.layers / stages);
       ++count) {
    if (longest(count) < longest(counts.back())) counts.push_back(count);
  }
  return counts;
}

bool suits_other_degrees(const Workload& work, const Layout& layout) {
  return layout.replicas() >= work.sites.count &&
         (work.expert_tensor == 0 ||
          layout.replicas() * layout.tensor % (layout.expert * work.expert_tensor) == 0);
}

/// The best setting of each valid layout that has one. `cost` is nothing for a setting that will not do.
std::vector<Estimate> best_of_each_layout(const ModelBlocks& model, const Workload& work,
                                          const Hardware& hardware, const Freedom& freedom,
                                          const std::function<std::optional<double>(const Estimate&)>& cost) {
  std::vector<Estimate> found;
  for (const Layout& layout : layouts_of(work.layout.ranks(), contexts_to_try(work))) {
    if (layout.pipeline > kMostStages || !layout_objection(model.config(), layout).empty() ||
        !suits_other_degrees(work, layout))
      continue;
    std::optional<Estimate> best;
    double lowest = INFINITY;
    Workload tried = work;
    tried.layout = layout;
    for (const int count : virtual_stages_to_try(model.config(), work, layout.pipeline)) {
      tried.layout.virtual_stages = count;
      each_setting(tried, freedom, [&](const Workload& setting) {
        const Estimate each = estimate(model, setting, hardware);
        const std::optional<double> price = cost(each);
        if (!price || *price >= lowest) return;
        best = each;
        lowest = *price;
      });
    }
    if (best) found.push_back(*best);
  }
  std::ranges::stable_sort(found, {}, cost);
  return found;
}

}  // namespace

std::vector<Estimate> search(const ModelBlocks& model, const Workload& work, const Hardware& hardware,
                             const Freedom& freedom, const std::function<bool(const Workload&)>& accepts) {
  return best_of_each_layout(model, work, hardware, freedom, [&](const Estimate& each) {
    return each.fits() && (!accepts || accepts(each.work)) ? std::optional(each.timing.total())
                                                           : std::nullopt;
  });
}

std::optional<Estimate> leanest(const ModelBlocks& model, const Workload& work, const Hardware& hardware,
                                const Freedom& freedom) {
  const std::vector<Estimate> all =
      best_of_each_layout(model, work, hardware, freedom,
                          [](const Estimate& each) { return std::optional(each.memory.total()); });
  return all.empty() ? std::nullopt : std::optional(all.front());
}

int64_t default_micro_batch(const ModelBlocks& model, const Workload& work, const Hardware& hardware) {
  // The user did not ask for this risk, so it leaves room for the estimate's error.
  constexpr double kFullest = 0.8;
  constexpr double kWorthwhile = 0.98;
  int64_t chosen = 1;
  double fastest = INFINITY;
  each_setting(work, {.zero_stage = false, .recompute = false}, [&](const Workload& setting) {
    const Estimate each = estimate(model, setting, hardware);
    if (each.memory.total() > kFullest * each.usable || each.timing.total() > kWorthwhile * fastest) return;
    chosen = setting.micro_batch_size;
    fastest = each.timing.total();
  });
  return chosen;
}

std::string settings_text(const TrainingOptions& options) {
  return formatted("parallelism: {}, microBatchSize: {}, zero.stage: {}, recompute: {}",
                   parallelism_text(options.layout), options.micro_batch_size, options.zero.stage,
                   options.recompute);
}

std::string remedy(const ModelBlocks& model, const Workload& work, const Hardware& hardware) {
  const auto fastest = [&](const Workload& changed) {
    const std::vector<Estimate> found = search(model, changed, hardware);
    return found.empty() ? "" : settings_text(found.front().work);
  };
  if (const std::string settings = fastest(work); !settings.empty()) return "This fits: " + settings;

  Workload changed = work;
  changed.zero.offload_optimizer = true;
  const std::string offloaded = hardware.is_cpu || work.zero.offload_optimizer ? "" : fastest(changed);
  if (!offloaded.empty()) return "This fits: " + offloaded + ", zero.offloadOptimizer: true";

  changed = work;
  for (int nodes = static_cast<int>(std::bit_floor<unsigned>(work.nodes())) * 2;
       nodes <= kMostRanksSuggested / work.slots_per_node; nodes *= 2) {
    changed.layout = {nodes * work.slots_per_node};
    if (const std::string settings = fastest(changed); !settings.empty()) {
      return formatted("No layout fits on {}. This does: nodes: {}, {}", count_of(work.nodes(), "node"),
                       nodes, settings);
    }
  }
  return "No layout fits, on any number of such nodes. Use devices with more memory, shorter sequences, a "
         "larger globalBatchSize or a smaller model";
}

}  // namespace deepscale::planner
