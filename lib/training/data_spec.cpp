#include "lib/training/data_spec.h"

#include "lib/base/fields.h"
#include "lib/base/format.h"

namespace deepscale {
namespace {

std::vector<DataSource> parse_sources(const Fields& data) {
  constexpr double kHeaviest = 1e15;  // counts of tokens may serve as weights, and their sum stays finite
  if (data.has("path") == data.has("sources")) data.fail("path", "give exactly one of path and sources");
  if (data.has("path")) return {{data.text("path")}};
  const Json& listed = data.raw("sources");
  if (!listed.is_array() || listed.empty())
    data.fail("sources", "must be a list such as [{path: chats/, weight: 3}, {path: books/, weight: 1}]");
  std::vector<DataSource> sources;
  for (const Json& each : listed) {
    const Fields source(each, formatted("spec.train.data.sources[{}]", sources.size()));
    source.allow_only({"path", "weight"});
    sources.push_back({source.text("path"), source.positive("weight", 1)});
    if (sources.back().weight > kHeaviest) source.fail("weight", "must be at most 1e15");
  }
  return sources;
}

void parse_validation(const Fields& data, int64_t checkpoint_every_steps, DataSpec& spec) {
  if (data.has("validationFraction")) {
    if (data.has("validationPath"))
      data.fail("validationFraction", "give only one of validationFraction and validationPath");
    spec.validation_fraction = data.positive("validationFraction");
    if (spec.validation_fraction >= 1) data.fail("validationFraction", "must be less than 1, such as 0.02");
  } else if (data.has("validationPath")) {
    spec.validation_path = data.text("validationPath");
  } else if (data.has("validateEverySteps")) {
    data.fail("validationPath", "is required with validateEverySteps, unless there is a validationFraction");
  } else {
    return;
  }
  spec.validate_every_steps = data.integer("validateEverySteps", 1, checkpoint_every_steps);
}

}  // namespace

std::vector<std::string> DataSpec::paths() const {
  std::vector<std::string> all;
  all.reserve(sources.size() + 1);
  for (const DataSource& source : sources) all.push_back(source.path);
  if (!validation_path.empty()) all.push_back(validation_path);
  return all;
}

DataSpec parse_data(const Fields& train, int64_t checkpoint_every_steps) {
  const Fields data =
      train.object("data", {"path", "sources", "sequenceLength", "shuffle", "dtype", "chatTemplate",
                            "validationPath", "validationFraction", "validateEverySteps"});
  DataSpec spec;
  spec.sources = parse_sources(data);
  if (data.has("sequenceLength"))
    spec.sequence_length = data.integer("sequenceLength", 1, {}, kLongestSequence);
  spec.shuffle = data.flag("shuffle", spec.shuffle);
  spec.dtype = data.choice("dtype", {"uint8", "uint16", "uint32", "int32", "int64"}, "");
  spec.chat_template = data.text("chatTemplate", "");
  parse_validation(data, checkpoint_every_steps, spec);
  return spec;
}

}  // namespace deepscale
