#include "trainer-image/runtime/rank/final_export.h"

#include <c10/util/ScopeExit.h>

#include "lib/formats/model/companions.h"
#include "lib/formats/model/export.h"
#include "lib/formats/model/floats.h"
#include "lib/formats/output/model_folder.h"

namespace deepscale {

std::vector<std::string> export_results(const Generation& generation, int64_t step, const TrainSpec& spec,
                                        const ModelSource& source, const OnProgress& on_progress) {
  const OutputFolder& folder = generation.folder();
  const ExportSettings settings{source.folder(), &source, spec.export_type ? dtype_of(*spec.export_type) : "",
                                on_progress};
  std::string decisive = settings.dtype;
  for (const auto& [name, text] : read_companions(source.folder()))
    decisive += checksum(bytes_of(name.string() + text));
  std::vector<std::string> lines;
  for (const Export kind : {Export::kAdapter, Export::kModel}) {
    const bool is_adapter = kind == Export::kAdapter;
    if ((is_adapter && !spec.lora) || is_exported(folder, step, decisive, kind)) continue;
    CheckpointReader checkpoint(folder.checkpoint(step));
    if (!is_adapter) generation.make_room(spec.checkpoints_kept, export_bytes(checkpoint, settings));
    const fs::path staged = generation.stage_model();
    const auto clean_up = c10::make_scope_exit([&] {
      std::error_code ignored;
      fs::remove_all(staged, ignored);
    });
    (is_adapter ? export_adapter : export_model)(checkpoint, settings, staged);
    for (const fs::path& kept : publish_model(generation, step, decisive, kind))
      lines.push_back("a file of yours had the name of one of the model's, and is now " + kept.string());
    lines.push_back("wrote " + export_path(folder, kind).string());
  }
  return lines;
}

}  // namespace deepscale
