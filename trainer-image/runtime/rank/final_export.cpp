#include "trainer-image/runtime/rank/final_export.h"

#include "lib/formats/model/companions.h"
#include "lib/formats/model/export.h"
#include "lib/formats/model/floats.h"
#include "trainer-image/runtime/comm/agreement.h"

namespace deepscale {
namespace {

/// What any of the writers throws, all do.
void write_together(const HostGroup& writers, const std::function<void()>& write) {
  bool is_stopped = false;
  std::string damage;
  together(writers, [&] {
    try {
      write();
    } catch (const ExportStopped&) {
      is_stopped = true;
    } catch (const DamagedCheckpoint& error) {
      damage = error.what();
    }
  });
  if (damage = writers.first_text(damage); !damage.empty()) throw DamagedCheckpoint(damage);
  if (writers.max(is_stopped ? 1 : 0) > 0) throw ExportStopped();
}

}  // namespace

std::vector<std::string> export_results(DurableStore& store, const HostGroup& everyone, int64_t step,
                                        const TrainSpec& spec, const ModelSource& source,
                                        const OnProgress& on_progress) {
  const OutputFolder& folder = store.folder();
  ExportSettings settings{source.folder(), &source, spec.export_type ? dtype_of(*spec.export_type) : "",
                          on_progress};
  std::string decisive = settings.dtype;
  std::vector<std::string> lines;
  const auto put = [&](Export kind, const fs::path& location, const HostGroup& writers) {
    settings.writer = writers.rank();
    settings.writers = writers.size();
    CheckpointReader checkpoint(location);
    const auto write = [&](NewFiles& files) {
      write_together(writers, [&] {
        (kind == Export::kAdapter ? export_adapter : export_model)(checkpoint, settings, files);
      });
    };
    for (const fs::path& kept :
         store.put_export(writers, step, decisive, kind, export_bytes(checkpoint, settings), write))
      lines.push_back("a file of yours had the name of one of the model's, and is now " + kept.string());
    lines.push_back("wrote " + export_path(folder, kind).string());
  };
  if (everyone.rank() != 0) {
    if (const std::string location = everyone.broadcast(""); !location.empty())
      put(Export::kModel, location, everyone);
    return {};
  }

  for (const auto& [name, text] : read_companions(source.folder()))
    decisive += checksum(bytes_of(name.string() + text));
  const fs::path location = folder.checkpoint(step);
  const bool needs_model = !store.has_export(step, decisive, Export::kModel);
  bool is_shared = needs_model && everyone.size() > 1;
  if (is_shared) {
    CheckpointReader checkpoint(location);
    is_shared = export_file_count(checkpoint, settings) > 1;
  }
  everyone.broadcast(is_shared ? location.string() : "");
  if (is_shared) put(Export::kModel, location, everyone);  // first, since the others wait
  if (spec.lora && !store.has_export(step, decisive, Export::kAdapter)) put(Export::kAdapter, location, {});
  if (needs_model && !is_shared) put(Export::kModel, location, {});
  return lines;
}

}  // namespace deepscale
