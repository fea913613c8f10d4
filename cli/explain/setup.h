#pragma once

// Which settings of an Accelerate file and a DeepSpeed config take effect, as of Accelerate 1.16 and
// DeepSpeed 0.20. A value of the wrong type is an InputError that names its file and key.

#include <optional>
#include <string>
#include <vector>

#include "lib/base/format.h"
#include "lib/base/json.h"
#include "lib/training/options.h"

namespace deepscale::inspect {

struct SettingsFile {
  std::string name;
  Json values;
  bool is_plain_json = true;  ///< Rather than Hjson.
  bool is_utf16 = false;
};

/// What decides a run's memory.
struct Setup {
  enum class Engine { kPlain, kFsdp, kDeepSpeed };

  Engine engine = Engine::kDeepSpeed;
  ZeroSpec zero;  ///< For FSDP, the stage that shards the same.
  Precision precision = Precision::kFp32;
  int tensor = 1;
  int shard_ranks = 0;  ///< That share one copy of the state; 0 for all.
  bool shards_within_node = false;
  std::optional<int64_t> bucket_elements = 500'000'000;  ///< Absent: "auto", the hidden size squared.
  bool overlaps_reduction = false;                       ///< Which takes a second bucket.
  int64_t micro_batch_size = 1;
  bool recompute = false;
};

struct Machines {
  std::vector<int> nodes;  ///< The sizes to compare, rising.
  int slots_per_node = 0;
};

struct Findings {
  std::vector<std::string> fatal;  ///< With these the run does not start.
  std::vector<std::string> others;

  void stop(std::string_view file, std::string_view text) { fatal.push_back(sentence(file, text)); }
  void note(std::string_view file, std::string_view text) { others.push_back(sentence(file, text)); }

 private:
  static std::string sentence(std::string_view file, std::string_view text) {
    return formatted("{}: {}{}", file, text, text.ends_with('?') ? "" : ".");
  }
};

struct Diagnosis {
  Setup setup;
  std::optional<Setup> intended;  ///< What a config that is never read asks for.
  Findings findings;
};

/// A config that a program hands to DeepSpeed. Where its precision is "auto", it is `auto_precision`.
Setup read_deepspeed_config(const SettingsFile& config, Precision auto_precision, const Machines& machines,
                            Findings& findings);

/// `config` must be given if `accelerate` names one and uses DeepSpeed.
Diagnosis diagnose_accelerate(const SettingsFile& accelerate, const std::optional<SettingsFile>& config,
                              const Machines& machines);

Diagnosis diagnose_deepspeed(const SettingsFile& config, const Machines& machines);

}  // namespace deepscale::inspect
