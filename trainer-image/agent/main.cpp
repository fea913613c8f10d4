// deepscale-agent: the first process of a training container. It starts, watches and stops that node's ranks.

#include <openssl/crypto.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "agent/supervisor.h"
#include "formats/files/file.h"
#include "process/cores.h"

int main(int argc, char** argv) {
  using namespace deepscale;
  agent::Options options{.self = {.port = kAgentPort}, .cores = usable_cores()};
  std::string key_file;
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
  app.add_option("command", options.command, "What each rank runs, after --")->required();
  CLI11_PARSE(app, argc, argv);

  // An image's openssl.cnf may name modules, which a static program cannot load.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
  try {
    options.cores = std::min(options.cores, usable_cores());
    options.job.key = read_file(key_file);
    if (options.job.key.size() < 32) throw std::runtime_error(key_file + " holds no key");
    return agent::supervise(options);
  } catch (const fs::filesystem_error& error) {
    std::cerr << "deepscale-agent: " << describe(error) << '\n';
  } catch (const std::exception& error) {
    std::cerr << "deepscale-agent: " << error.what() << '\n';
  }
  return 1;
}
