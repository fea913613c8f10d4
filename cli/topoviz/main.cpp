// topoviz, topoeval and topoassign: one program, which acts by the name that it is called by.

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/topo/assign.h"
#include "cli/topo/source.h"
#include "cli/topoviz/render.h"
#include "lib/base/error.h"
#include "lib/base/printable.h"
#include "lib/base/url.h"
#include "lib/storage/file.h"

namespace deepscale::topo {
namespace {

struct Flags {
  Source source;
  Degrees degrees;
  Wishes wishes;
  std::string job;
  std::string ns;
  std::string output = "text";
};

CLI::Validator number_from(double least, double most, const std::string& wanted) {
  return {[=](const std::string& text) {
            char* end = nullptr;
            const double value = std::strtod(text.c_str(), &end);
            const bool is_valid = !text.empty() && *end == '\0' && value >= least && value <= most;
            return is_valid ? std::string() : "must be " + wanted + ", not " + text;
          },
          ""};
}

void add_common_flags(CLI::App& app, Flags& flags, bool needs_degrees) {
  app.set_version_flag("--version", DEEPSCALE_VERSION);
  const CLI::Validator count = number_from(1, 1e6, "a count from 1 to 1000000");
  Degrees& degrees = flags.degrees;
  app.add_option("-t,--tp-degree", degrees.tensor, "Ranks in a tensor group")
      ->check(count)
      ->required(needs_degrees);
  app.add_option("-p,--pp-degree", degrees.pipeline, "Pipeline stages")
      ->check(count)
      ->required(needs_degrees);
  app.add_option("-d,--dp-degree", degrees.data, "Ranks in a data-parallel ring")
      ->check(count)
      ->required(needs_degrees);
  app.add_option("--cp-degree", degrees.context, "Tensor groups that share a sequence (1)")->check(count);
  app.add_option("--virtual-stages", degrees.virtual_stages, "Chunks of layers on each stage (1)")
      ->check(count);
  app.add_option("-n,--accelerators-per-node", degrees.slots_per_node, "Ranks on each node (8)")
      ->check(number_from(1, 1024, "the ranks on a node, from 1 to 1024"));
  app.add_option("--pp-weight", degrees.pipeline_weight,
                 "Bytes on a pipeline edge over those on a ring edge (0.25)")
      ->check(number_from(0, 1e6, "a number from 0 to 1000000"));
  CLI::Option* from =
      app.add_option("--from", flags.source.file,
                     "Read the output of `kubectl get nodes,pods -A -o json` (or yaml); - for a pipe");
  app.add_option("--kubeconfig", flags.source.kubeconfig, "As for kubectl")->excludes(from);
  app.add_option("--context", flags.source.context, "As for kubectl")->excludes(from);
  app.add_option("--levels", flags.source.levels, "Node labels of the network, widest first, with commas")
      ->delimiter(',')
      ->allow_extra_args(false);
}

CLI::Option* add_job_flags(CLI::App& app, Flags& flags) {
  add_common_flags(app, flags, false);
  app.add_option("--namespace", flags.ns, "Where to look for the job (everywhere)");
  return app.add_option("job", flags.job, "A DeepScaleJob, or the start of the names of any job's pods");
}

void define_topoassign(CLI::App& app, Flags& flags) {
  app.description(
      "Chooses free nodes for a layout, and orders them so that the least traffic leaves its switch.");
  add_common_flags(app, flags, true);
  Wishes& wishes = flags.wishes;
  app.add_option("-i,--instance-type", wishes.instance_type, "Only nodes of this type");
  app.add_option("-r,--region", wishes.region, "Only nodes in this region");
  app.add_option("-a,--az", wishes.zone, "Only nodes in this zone");
  app.add_option("-l,--selector", wishes.selectors, "Only nodes with LABEL=VALUE")->delimiter(',');
  app.add_option("--tolerate", wishes.tolerated, "Also nodes with the taint of this key")->delimiter(',');
  app.add_option("--within", wishes.within, "Stay inside one domain of this topology label");
  app.add_option("-o,--output", flags.output)->check(CLI::IsMember({"text", "json", "hostfile"}));
  app.footer("Example: topoassign -t 8 -p 4 -d 16 -o hostfile");
}

void define_topoeval(CLI::App& app, Flags& flags) {
  app.description("Tells which switch tiers a job's traffic climbs, and what a better order would save.");
  add_job_flags(app, flags)->required();
  app.add_option("-o,--output", flags.output)->check(CLI::IsMember({"text", "json"}));
  app.footer("Examples: topoeval llama; topoeval pytorch-job -t 8 -p 4 -d 16");
}

void define_topoviz(CLI::App& app, Flags& flags) {
  app.description("Draws the cluster's switch tree, and a job's ranks and rings in it.");
  add_job_flags(app, flags);
  app.add_option("-o,--output", flags.output,
                 "text, html, svg or json; or a file that ends in one of the last three");
  app.footer("Examples: topoviz; topoviz llama -o llama.html");
}

std::string topoassign(const Flags& flags) {
  const Shape shape = shape_of(flags.degrees, {});
  const Snapshot cluster = load_snapshot(flags.source);
  const Job job = assign(cluster, shape, flags.wishes);
  if (flags.output == "json") return to_text(assignment_json(cluster.network, job), 2) + "\n";
  return flags.output == "hostfile" ? assignment_hostfile(job) : assignment_text(cluster.network, job);
}

std::string topoeval(const Flags& flags) {
  const Snapshot cluster = load_snapshot(flags.source);
  const Job job = find_job(cluster, flags.job, flags.ns, flags.degrees);
  const Evaluation evaluation = evaluate(cluster.network, job);
  if (flags.output == "json") return to_text(evaluation_json(cluster.network, job, evaluation), 2) + "\n";
  return evaluation_text(cluster.network, job, evaluation);
}

std::string topoviz(const Flags& flags) {
  refuse_url("--output", flags.output);
  const std::string format = flags.output.substr(flags.output.rfind('.') + 1);
  if (flags.output != "text" && format != "html" && format != "svg" && format != "json") {
    throw InputError("--output: must be text, html, svg, json or a file such as cluster.html, not " +
                     flags.output);
  }
  const Degrees& given = flags.degrees;
  if (flags.job.empty() &&
      (given.tensor || given.pipeline || given.data || given.slots_per_node || given.pipeline_weight ||
       given.context || given.virtual_stages || !flags.ns.empty())) {
    throw InputError("the degrees and --namespace describe a job. Name one, or leave them out");
  }
  const Snapshot cluster = load_snapshot(flags.source);
  std::optional<Job> job;
  if (!flags.job.empty()) job = find_job(cluster, flags.job, flags.ns, flags.degrees);
  const Scene scene = compose(cluster, job);
  if (format == "text")
    return terminal_text(scene, isatty(STDOUT_FILENO) == 1 && std::getenv("NO_COLOR") == nullptr);
  std::string picture = format == "html"  ? html_page(scene)
                        : format == "svg" ? svg_image(scene)
                                          : to_text(scene_json(scene), 2) + "\n";
  if (format == flags.output) return picture;
  std::error_code absent;
  if (flags.source.file && fs::equivalent(*flags.source.file, flags.output, absent)) {
    throw InputError("-o names the file that --from reads. Choose another");
  }
  replace_file(fs::absolute(flags.output), picture);
  return "wrote " + printable(flags.output) + "\n";
}

}  // namespace
}  // namespace deepscale::topo

int main(int argc, char** argv) {
  using namespace deepscale;
  using namespace deepscale::topo;
  const std::string name = fs::path(argv[0]).filename();
  const auto [define, run] = name.ends_with("topoassign") ? std::pair(&define_topoassign, &topoassign)
                             : name.ends_with("topoeval") ? std::pair(&define_topoeval, &topoeval)
                                                          : std::pair(&define_topoviz, &topoviz);
  CLI::App app("", name);
  Flags flags;
  define(app, flags);
  std::string problem;
  try {
    app.parse(argc, argv);
    if (std::cout << run(flags) << std::flush) return 0;
    problem = "cannot write to standard output";
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    problem = std::string(error.what()) + ". See --help";
  } catch (const fs::filesystem_error& error) {
    problem = describe(error);
  } catch (const std::exception& error) {
    problem = error.what();
  }
  std::cerr << name << ": " << printable(problem) << '\n';
  return 1;
}
