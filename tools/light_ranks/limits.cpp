#include <sys/resource.h>

#include <barrier>

#include "lib/formats/output/durable_store.h"
#include "lib/formats/output/shard.h"
#include "lib/model/presets.h"
#include "lib/model/shapes.h"
#include "lib/training/grid.h"
#include "tools/light_ranks/trials.h"

namespace deepscale::light_ranks {
namespace {

constexpr int kReductions = 20;
constexpr int kReaders = 32;  // no reader depends on another
constexpr int64_t kRowsOfATensorShard = 256;

/// What the whole process has used so far. It must be alone in its network namespace.
Json usage_now() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const auto seconds = [](const timeval& time) { return time.tv_sec + time.tv_usec / 1e6; };
  const std::string devices = read_file("/proc/self/net/dev");
  return {{"seconds", Seconds(std::chrono::steady_clock::now().time_since_epoch()).count()},
          {"processorSeconds", seconds(usage.ru_utime) + seconds(usage.ru_stime)},
          {"bytes", std::stod(devices.substr(devices.find("lo:") + 3))},
          {"sockets", std::ranges::count_if(fs::directory_iterator("/proc/self/fd"),
                                            [](const auto& each) { return each.is_socket(); })}};
}

/// A rank's pieces of the model's real tensors, each made one column wide, with ZeRO over the replicas.
std::vector<ShardEntry> entries_of(const std::vector<ParameterShape>& shapes, int64_t layers,
                                   const Layout& layout, int rank) {
  const Coordinates at = coordinates_of(layout, rank);
  const Range own_layers = share_of(layers, layout.pipeline, at.stage);
  const Box within{{at.tensor * kRowsOfATensorShard, 0}, {kRowsOfATensorShard, 1}};
  const Range share = share_of(kRowsOfATensorShard, layout.data, at.data);
  std::vector<ShardEntry> entries;
  for (const ParameterShape& shape : shapes) {
    if (!own_layers.contains(std::clamp<int64_t>(shape.layer, 0, layers - 1))) continue;
    for (const std::string_view prefix : {kWeightsPrefix, kFirstMomentPrefix, kSecondMomentPrefix}) {
      const TensorInfo whole{
          std::string(prefix) + shape.name, "F32", {layout.tensor * kRowsOfATensorShard, 1}};
      entries.push_back({whole, cut_elements(within, share).at(0), within, share});
    }
  }
  return entries;
}

void save(const std::vector<ShardEntry>& entries, int rank, DurableStore& store) {
  const ShardLayout layout(rank, entries);
  Manifest manifest{.step = 1};
  layout.seal(store.allocate(layout.size())->bytes(), manifest);
  store.commit(std::move(manifest));
}

class CountedShard final : public StoredShard {
 public:
  CountedShard(const fs::path& path, int64_t& bytes) : file_(path), bytes_(bytes) {}

  std::string location() const override { return "a shard"; }
  uint64_t size() const override { return file_.bytes().size(); }
  void release() override {}
  Bytes read(uint64_t offset, uint64_t size) override {
    bytes_ += static_cast<int64_t>(size);
    return file_.bytes().subspan(offset, size);
  }

 private:
  MappedFile file_;
  int64_t& bytes_;
};

/// What one rank takes to load those pieces.
Json load(const std::vector<ShardEntry>& entries, const fs::path& folder) {
  const auto began = std::chrono::steady_clock::now();
  int64_t shards = 0;
  int64_t bytes = 0;
  CheckpointReader reader(folder, CheckpointReader(folder).manifest(), [&](const std::string& file) {
    ++shards;
    std::vector<std::unique_ptr<StoredShard>> only;
    only.push_back(std::make_unique<CountedShard>(folder / file, bytes));
    return only;
  });
  for (const ShardEntry& entry : entries) {
    std::vector<float> values(element_count(entry.box.size));
    reader.read(entry.whole.name, entry.box, std::as_writable_bytes(std::span(values)));
  }
  return {{"seconds", Seconds(std::chrono::steady_clock::now() - began).count()},
          {"shards", shards},
          {"bytes", bytes}};
}

}  // namespace

Json measure_limits(int ranks, const fs::path& folder) {
  const ModelConfig model = find_preset("405B").value();
  const std::vector<ParameterShape> shapes = parameter_shapes(model);
  const Layout layout = Layout{.tensor = 8, .pipeline = 16}.on(ranks);
  const OutputFolder output(folder);
  Json figures = {{"reductions", kReductions}, {"usage", {usage_now()}}};
  std::barrier phase(ranks, [&]() noexcept { figures["usage"].push_back(usage_now()); });
  on_ranks(ranks, [&](const std::shared_ptr<World>& world) {
    const HostGroup everyone = world->form_host_group();
    phase.arrive_and_wait();
    for (int step = 0; step < kReductions; ++step)
      TORCH_CHECK(everyone.sum_and_max({1, 2, 3, 4, 5, 6}, 2).front() == ranks);
    phase.arrive_and_wait();
    save(entries_of(shapes, model.layers, layout, world->rank()), world->rank(),
         *open_durable_store(output, {"run"}, everyone, 1));
    phase.arrive_and_wait();
  });

  figures["manifestBytes"] = fs::file_size(output.checkpoint(1) / kManifestName);
  const Layout other = Layout{.tensor = 8, .pipeline = 8}.on(ranks / 4);
  for (int reader = 0; reader < kReaders; ++reader) {
    for (const auto& [name, each] : {std::pair{"sameLayout", layout}, {"quarterOfTheRanks", other}})
      figures[name].push_back(load(entries_of(shapes, model.layers, each, reader * each.ranks() / kReaders),
                                   output.checkpoint(1)));
  }
  for (int rank = 0; rank < ranks; ++rank) {
    int depth = 0;
    for (int above = rank; above > 0; above = place_in_tree(above, ranks, 8).parent) ++depth;
    figures["depth"] = std::max(figures.value("depth", 0), depth);
  }
  return figures;
}

}  // namespace deepscale::light_ranks
