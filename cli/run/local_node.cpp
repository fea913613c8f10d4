#include "cli/run/local_node.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/programs.h"
#include "core/format.h"
#include "link/signing.h"
#include "process/cores.h"

namespace deepscale::cli {
namespace {

Child start_agent(const JobSpec& job, const link::JobIdentity& identity, const ScratchFolder& scratch,
                  const Endpoint& endpoint, const Descriptor& output) {
  const fs::path key_file = scratch.path() / "key";
  replace_file(key_file, identity.key);
  // An absolute path names a place in a container, and is not ours to write here.
  const fs::path hostfile =
      job.hostfile_path.starts_with('/') ? scratch.path() / "hostfile" : fs::path(job.hostfile_path);
  return Child(
      {{find_program("deepscale-agent"), "--address=" + endpoint.address,
        formatted("--port={}", endpoint.port), "--pod-uid=" + endpoint.pod_uid, "--job-uid=" + identity.uid,
        "--key-file=" + key_file.string(), formatted("--slots={}", job.slots_per_node),
        formatted("--cores={}", std::max(1, usable_cores() / job.nodes)), "--hostfile=" + hostfile.string(),
        "--", find_program("deepscale-trainer")},
       {{kTrainVariable, to_text(job.train_json)},
        {kParallelismVariable, to_text(job.parallelism_json)},
        {kOutputVariable, job.output_dir}},
       {{STDOUT_FILENO, output.get()}, {STDERR_FILENO, output.get()}}});
}

}  // namespace

ReservedPort::ReservedPort() : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  const int on = 1;
  if (bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot get a port on 127.0.0.1");
  }
  number_ = ntohs(address.sin_port);
}

ScratchFolder::ScratchFolder() {
  std::string name = fs::temp_directory_path() / "deepscale-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw fs::filesystem_error("mkdtemp", name, {errno, std::generic_category()});
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

LocalNode::LocalNode(const JobSpec& job, const link::JobIdentity& identity, const ScratchFolder& scratch)
    : endpoint_{"127.0.0.1", port_.number(), link::random_hex(8)},
      agent_(start_agent(job, identity, scratch, endpoint_, output_.take_writer())) {}

}  // namespace deepscale::cli
