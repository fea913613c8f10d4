#include <gmock/gmock.h>

#include "cli/common/job_file.h"
#include "cli/run/container.h"
#include "lib/base/error.h"
#include "tests/support/sample_job.h"

namespace deepscale {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Json program_job(const std::string& patch = "{}") {
  Json job = sample_job(R"({"train": null, "inputs": {"n": {"type": "integer", "value": 3}},
                            "template": {"spec": {"containers": [{"command": ["a"], "args": ["b"]}]}}})");
  job["spec"].merge_patch(Json::parse(patch));
  return job;
}

TEST(Placeholders, AreReplacedOnceAndOtherBracesStay) {
  const Placeholders values = {{"inputs.a-b", "{n} $(x)"}, {"n", 3}, {"lr", 1e-5}, {"on", true}};
  const std::pair<const char*, const char*> cases[] = {{"{inputs.a-b}", "{n} $(x)"},
                                                       {"--n={n}{n},{on}", "--n=33,true"},
                                                       {"{lr}", "1e-05"},
                                                       {"{{n}} {{other}}", "{n} {other}"},
                                                       {"${n} ${HOME}", "${n} ${HOME}"},
                                                       {R"({"a": {"b": {n}}})", R"({"a": {"b": 3}})"},
                                                       {"{} {0} {a,b} { n } {n", "{} {0} {a,b} { n } {n"},
                                                       {"{{n}", "{3"},
                                                       {"{", "{"}};
  for (const auto& [text, filled] : cases) EXPECT_EQ(fill_text(text, values, "here"), filled);
  EXPECT_EQ(fill_json(Json::parse(R"({"a": ["{n}", "{n} ", "{on}", 1, "{{n}}"]})"), values, ""),
            Json::parse(R"({"a": [3, "3 ", true, 1, "{n}"]})"));
}

TEST(Inputs, FromTheCommandLineTakeTheirType) {
  const struct {
    const char* type;
    const char* text;
    const char* value;  // or null if it is refused
  } cases[] = {{"integer", "-5", "-5"},       {"integer", "5.0", nullptr},
               {"integer", "", nullptr},      {"integer", "99999999999999999999", nullptr},
               {"number", "1e-4", "0.0001"},  {"number", "2", "2"},
               {"number", "nan", nullptr},    {"number", "1x", nullptr},
               {"boolean", "false", "false"}, {"boolean", "no", nullptr},
               {"string", "007", "\"007\""},  {"string", "a=b", "\"a=b\""},
               {"string", "", "\"\""},        {"string", "\xff", nullptr},
               {"path", "null", "\"null\""},  {"path", "", nullptr}};
  for (const auto& each : cases) {
    Json job = program_job();
    job["spec"]["inputs"]["n"]["type"] = each.type;
    const auto value = [&] {
      cli::apply_input(job, std::string("n=") + each.text);
      return to_text(parse_job(job).work.inputs.at("n").value);
    };
    if (each.value == nullptr) {
      EXPECT_THROW(value(), InputError) << each.text;
    } else {
      EXPECT_EQ(value(), each.value);
    }
  }
}

TEST(Work, ReachesTheAgentWhole) {
  const JobSpec job =
      parse_job(program_job(R"({"launcher": "mpi", "inputs": {"p": {"type": "path", "value": "x"}},
      "resumeFrom": {"glob": "c*", "args": ["{checkpoint}", "{inputs.p}", "{localRank}", "{inputs.n}"]}})"));
  const WorkSpec work = restore_work(job.work.json);
  const Placeholders values = shared_placeholders(work, {.base = "/volume"});
  EXPECT_EQ(work.launcher, Launcher::kMpi);
  EXPECT_THAT(rank_command(work, job.command, values, 1, ""), testing::ElementsAre("a", "b"));
  EXPECT_THAT(rank_command(work, job.command, values, 1, "/c1"),
              testing::ElementsAre("a", "b", "/c1", "/volume/x", "1", "3"));
}

TEST(Work, NamesThePlaceCauseAndRemedy) {
  const auto with_container = [](const std::string& fields, const std::string& more = "") {
    return "{" + more + R"("template": {"spec": {"containers": [{)" + fields + "}]}}}";
  };
  const std::string variable =
      R"("command": ["a"], "env": [{"name": "DEEPSPEED_CONFIG_JSON", "value": "{"}])";
  const std::pair<std::string, const char*> cases[] = {
      {with_container(R"("args": ["a"])"), "command: is required without spec.train"},
      {with_container(R"("command": "a b")"), "command: must be a list of texts"},
      {with_container(R"("command": ["a"], "args": ["-n", 3])"), "args[1]: must be text, not 3"},
      {with_container(R"("command": ["{outputdir}"])"), "{outputdir}. Did you mean {outputDir}?"},
      {with_container(R"("command": ["awk", "{print}"])"), "For the text itself write {{print}}"},
      {with_container(R"("command": ["${{inputs.n}}"])"), "write {inputs.n}, not ${{inputs.n}}"},
      {with_container(R"("command": ["{checkpoint}"])"), "unknown placeholder {checkpoint}"},
      {with_container(R"("command": ["{deepspeedConfig}"])"), "unknown placeholder {deepspeedConfig}"},
      {with_container(R"("command": ["{localRank}"])", R"("launcher": "node",)"), "placeholder {localRank}"},
      {with_container(variable), "DEEPSPEED_CONFIG_JSON:1:"},
      {with_container(variable, R"("deepspeedConfig": {"path": "a"},)"), "Remove one of them"},
      {R"({"inputs": {"n": {"value": null}}})",
       "spec.inputs.n.value: is missing. Give it, or --input n=VALUE"},
      {R"({"inputs": {"n": {"type": "string"}}})", "must be a string, not 3. Put it in quotes"},
      {R"({"inputs": {"n": {"type": "int"}}})", "spec.inputs.n.type: must be one of integer, number"},
      {R"({"inputs": {"n": 3}})", "spec.inputs.n: must be a mapping"},
      {R"({"inputs": {"a.b": {}}})", "spec.inputs.a.b: a name must be"},
      {R"({"launcherArgs": ["-x"]})", "spec.launcherArgs: needs the launcher"},
      {R"({"deepspeedConfig": {"overrides": {}}})", "spec.deepspeedConfig: has no source"},
      {R"({"deepspeedConfig": {"path": "a", "inline": {}}})", "give only one of"},
      {R"({"deepspeedConfig": {"path": "a", "overrides": {"a.b": "{inputs.m}"}}})",
       "spec.deepspeedConfig.overrides.a.b: unknown placeholder {inputs.m}"},
      {R"({"deepspeedConfig": {"inline": {"a": ["{x}"]}}})", "spec.deepspeedConfig.inline.a.0: unknown"},
      {R"({"resumeFrom": {"glob": "../*", "args": ["a"]}})",
       "spec.resumeFrom.glob: must be a pattern inside"},
      {R"({"code": {"configMap": "a", "items": [{"key": "a", "path": "/a"}]}})",
       "items[0].path: must be rel"},
  };
  for (const auto& [patch, message] : cases)
    EXPECT_THAT([&] { parse_job(program_job(patch)); }, ThrowsMessage<InputError>(HasSubstr(message)))
        << patch;
}

TEST(Work, GivesTheTrainerAnInlineConfigBeforeAnyPodExists) {
  const JobSpec job = parse_job(sample_job(R"({"inputs": {"stage": {"type": "integer", "value": 2}},
      "deepspeedConfig": {"inline": {"train_batch_size": 8}, "overrides": {"zero_optimization.stage": "{inputs.stage}"}},
      "train": {"globalBatchSize": null}})"));
  EXPECT_EQ(job.train.global_batch_size, 8);
  EXPECT_THAT([] { parse_job(sample_job(R"({"deepspeedConfig": {"inline": {"train_batch_size": 8}}})")); },
              ThrowsMessage<InputError>(HasSubstr("globalBatchSize")));
  EXPECT_TRUE(parse_job(sample_job(R"({"deepspeedConfig": {"path": "a"}})")).train.awaits_deepspeed_config);
}

TEST(References, ExpandAsAKubeletsDo) {
  EXPECT_EQ(cli::expand_references("$(A) $$(A) $(B) $$$(A) $A $( $", {{"A", "$(A)a"}}),
            "$(A)a $(A) $(B) $$(A)a $A $( $");
}

}  // namespace
}  // namespace deepscale
