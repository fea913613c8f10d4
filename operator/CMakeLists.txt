deepscale_library(operator
  SOURCES
    decide/assemble.cpp decide/bans.cpp decide/diagnose.cpp decide/earlier_pods.cpp decide/keys.cpp
    decide/moves.cpp decide/place.cpp
    decide/pod_group.cpp decide/progress.cpp decide/reconcile.cpp decide/reserve.cpp decide/roster.cpp
    decide/planning.cpp decide/slow_network.cpp decide/supervise.cpp
    loop/cluster_state.cpp loop/job_driver.cpp loop/master_key.cpp loop/operator.cpp loop/pod_trial.cpp
    loop/pod_writer.cpp loop/policy_keeper.cpp loop/watches.cpp
    objects/blueprint.cpp objects/children.cpp objects/job.cpp objects/job_defaults.cpp
    objects/model_reader.cpp objects/network_policy.cpp objects/pod.cpp objects/shown_plan.cpp objects/status.cpp
  USES deepscale_core
  PRIVATE deepscale_kube deepscale_link deepscale_process spdlog::spdlog)

deepscale_program(deepscale-operator COMPONENT operator USES deepscale_operator CLI11::CLI11)
if(NOT DEEPSCALE_SANITIZE)
  # The linker keeps main.cpp's copies of the standard library's templates for the whole program.
  target_compile_options(deepscale-operator PRIVATE -O2)
endif()

add_subdirectory(metrics)
