// deepscale-agent: the first process of a training container. It starts, watches and stops that node's ranks.

#include <openssl/crypto.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "lib/base/text.h"
#include "lib/base/url.h"
#include "lib/process/cores.h"
#include "trainer-image/agent/supervisor.h"
#include "trainer-image/agent/verbs.h"

namespace {

using namespace deepscale;

/// Nothing for text of another form, such as a $(VARIABLE) that the kubelet did not know.
std::optional<Endpoint> parse_endpoint(const std::string& text) {
  const size_t colon = text.rfind(':');
  const auto port = colon == std::string::npos ? std::nullopt : parse_number<int>(text.substr(colon + 1));
  return port ? std::optional(Endpoint{text.substr(0, colon), *port}) : std::nullopt;
}

int supervise_as_told(int argc, char** argv) {
  agent::Options options{.self = {.port = kAgentPort}, .cores = usable_cores(), .base = ".", .scratch = "."};
  std::string key_file;
  std::string api_server;
  CLI::App app("Supervises one node's ranks. The operator and `deepscale run` start it.", "deepscale-agent");
  app.set_version_flag("--version", DEEPSCALE_VERSION);
  app.add_option("--address", options.self.address, "The address to listen on")->required();
  app.add_option("--port", options.self.port, "The port to listen on")->check(CLI::Range(1, 65535));
  app.add_option("--pod-uid", options.self.pod_uid, "The name that calls must give this agent")->required();
  app.add_option("--job-uid", options.job.uid, "The job that it belongs to")->required();
  app.add_option("--key-file", key_file, "A file with that job's key")->required();
  app.add_option("--slots", options.slots, "How many ranks to start")->check(CLI::PositiveNumber);
  app.add_option("--cores", options.cores, "How many cores they share")->check(CLI::PositiveNumber);
  app.add_option("--hostfile", options.hostfile, "Where to write the hostfile")->required();
  app.add_option("--base", options.base, "Where the job's relative paths start");
  app.add_option("--scratch", options.scratch, "A folder for the DeepSpeed config and the launcher's files");
  app.add_option("--config-map", options.config_map, "Where the ConfigMap of deepspeedConfig is mounted");
  app.add_option("--code", options.code, "Where the ConfigMap of code is mounted");
  app.add_flag("--output-vanishes", options.is_output_ephemeral,
               "Fail if a rank leaves a file in the output folder");
  app.add_option("--api-server", api_server, "ADDRESS:PORT, whose silence shows that this node is cut off");
  app.footer(
      "After the flags come -- and what each rank runs.\n\n"
      "Example: deepscale-agent --address 10.0.0.7 --pod-uid POD --job-uid JOB --key-file key \\\n"
      "  --hostfile hostfile --slots 8 -- deepscale-trainer");
  // CLI11 would take an argument in square brackets for a list.
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  CLI11_PARSE(app, static_cast<int>(dashes - argv), argv);
  if (end - dashes < 2) throw std::runtime_error("give what each rank runs, after --");
  options.command.assign(dashes + 1, end);

  options.api_server = parse_endpoint(api_server);
  options.cores = std::min(options.cores, usable_cores());
  options.job.key = read_file(key_file);
  if (options.job.key.size() < 32) throw std::runtime_error(key_file + " holds no key");
  if (const char* work = std::getenv(kWorkVariable)) options.work = restore_work(Json::parse(work));
  if (const char* name = std::getenv(kJobVariable)) options.job_name = name;
  const char* output = std::getenv(kOutputVariable);
  options.has_output_folder = output != nullptr;
  options.output = output == nullptr ? "." : output;
  if (is_s3(options.output)) {
    options.bucket = normal_path(options.output);
    options.output = fs::absolute(options.scratch / "output" / fs::path(options.bucket).filename());
    if (options.work.is_own_program) {
      setenv(kOutputVariable, options.output.c_str(), 1);
      setenv(kOutputUrlVariable, options.bucket.c_str(), 1);
    }
  }
  options.hostfile = fs::absolute(options.hostfile);
  for (fs::path* path : {&options.base, &options.output, &options.scratch}) *path = fs::absolute(*path);
  return agent::supervise(options);
}

}  // namespace

int main(int argc, char** argv) {
  // An image's openssl.cnf may name modules, which a static program cannot load.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
  try {
    if (const std::optional<int> code = agent::run_verb({argv + 1, argv + argc})) return *code;
    return supervise_as_told(argc, argv);
  } catch (const fs::filesystem_error& error) {
    std::cerr << "deepscale-agent: " << describe(error) << '\n';
  } catch (const std::exception& error) {
    std::cerr << "deepscale-agent: " << error.what() << '\n';
  }
  return 1;
}
