#include "trainer-image/agent/launch/launchers.h"

#include <gmock/gmock.h>

#include "lib/base/error.h"
#include "trainer-image/agent/launch/launch_info_store.h"

namespace deepscale::agent {
namespace {

TEST(Torchrun, TellsItsWorkersExit) {
  const std::string start = "E0301 12:00:00.1 7 api.py:1002] failed (exitcode: ";
  EXPECT_EQ(torchrun_failure(start + "42) local_rank: 3 (pid: 9) of binary: python"), (RankExit{3, 42}));
  EXPECT_EQ(torchrun_failure(start + "-9) local_rank: 0 (pid: 9) of binary: python"), (RankExit{0, 137, 9}));
  EXPECT_EQ(torchrun_failure(start + "42)"), std::nullopt);
  EXPECT_EQ(torchrun_failure(start), std::nullopt);
}

TEST(Launcher, IsToldTheTotalAfterTheUsersFlags) {
  const Options options{.slots = 8, .work = {.launcher = Launcher::kAccelerate}};
  const NodeContext node{options, {.hosts = {{"a"}, {"b"}, {"c"}}}, 2};
  const std::vector<std::string> command = launcher_command(node, {"--num_processes=1"}, {"rank-shim"});
  EXPECT_EQ(command[2], "--num_processes=1");
  EXPECT_THAT(command,
              testing::IsSupersetOf({"--num_processes=24", "--machine_rank=2", "--main_process_ip=a"}));
}

TEST(Launcher, GivesOnlyTheTrainerMoreQueuesOnItsGpu) {
  Options options;
  const NodeContext node{options, {.hosts = {{"a"}}}, 0};
  EXPECT_EQ(default_variables(node)["CUDA_DEVICE_MAX_CONNECTIONS"], "32");
  options.work.is_own_program = true;
  EXPECT_FALSE(default_variables(node).contains("CUDA_DEVICE_MAX_CONNECTIONS"));
}

TEST(Launcher, InTheCommandIsRefusedWhereItsCopiesWouldTrainAlone) {
  const struct {
    Launcher launcher;
    size_t nodes;
    std::vector<std::string> command;
    std::string remedy;  // or empty if all is well
  } cases[] = {{Launcher::kTorch, 1, {"torchrun", "a.py"}, "Set spec.launcher to node"},
               {Launcher::kTorch, 2, {"python", "-m", "torch.distributed.run"}, "Set spec.launcher to node"},
               {Launcher::kNode, 2, {"torchrun", "--standalone", "a.py"}, "Remove --standalone"},
               {Launcher::kNode, 2, {"torchrun", "--nnodes", "1", "a.py"}, "Remove --nnodes"},
               {Launcher::kNode, 2, {"torchrun", "--nnodes=1", "a.py"}, "Remove --nnodes"},
               {Launcher::kNode, 2, {"torchrun", "--nnodes=2", "a.py", "--nnodes=1"}, ""},
               {Launcher::kDeepSpeed, 1, {"/bin/deepspeed", "a.py"}, "with spec.launcher: deepspeed"},
               {Launcher::kNode, 2, {"accelerate", "launch"}, "with spec.launcher: accelerate"},
               {Launcher::kMpi, 2, {"mpiexec", "a"}, "with spec.launcher: mpi"},
               {Launcher::kNode, 2, {"torchrun", "a.py"}, ""},
               {Launcher::kNode, 1, {"torchrun", "--standalone", "a.py"}, ""},
               {Launcher::kNode, 1, {"deepspeed", "a.py"}, ""},
               {Launcher::kDeepSpeed, 2, {"python", "a.py", "deepspeed"}, ""}};
  for (const auto& each : cases) {
    const Options options{.slots = 2, .command = each.command, .work = {.launcher = each.launcher}};
    const std::string fault = second_launcher_fault({options, {.hosts = std::vector<Endpoint>(each.nodes)}});
    EXPECT_EQ(fault.empty(), each.remedy.empty()) << each.command.front() << ": " << fault;
    EXPECT_THAT(fault, testing::EndsWith(each.remedy));
  }
}

TEST(Launcher, PassesNoInputToMpirunsShell) {
  WorkSpec work{.launcher = Launcher::kMpi, .launcher_arguments = {"$HOME", "{inputs.a}"}};
  EXPECT_THAT(launcher_arguments(work, {{"inputs.a", "^b, c"}}), testing::ElementsAre("$HOME", "^b, c"));
  for (const char* text : {"$(id)", "`id`", "\"", "\\"})
    EXPECT_THROW(launcher_arguments(work, {{"inputs.a", text}}), InputError) << text;
  work.launcher = Launcher::kAccelerate;
  EXPECT_EQ(launcher_arguments(work, {{"inputs.a", "$(id)"}}).back(), "$(id)");
}

TEST(LaunchInfoStore, AnswersOnlyForItsAttemptAndHosts) {
  LaunchInfoStore store;
  store.put(1, "a", {"old"});
  store.put(2, "b", {"new"});
  EXPECT_EQ(store.find({2, "b"}).value_or(rpc::LaunchInfo()).checkpoint, "new");
  for (const rpc::LaunchInfoRequest& request : {rpc::LaunchInfoRequest{1, "a"}, {1, "b"}, {2, "a"}, {3, "b"}})
    EXPECT_FALSE(store.find(request));
}

}  // namespace
}  // namespace deepscale::agent
