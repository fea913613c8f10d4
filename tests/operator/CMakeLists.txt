deepscale_test(operator_test
  SOURCES
    elastic_test.cpp job_defaults_test.cpp metrics_access_test.cpp network_policy_test.cpp objects_test.cpp
    placement_test.cpp pod_trial_test.cpp pod_writer_test.cpp reconcile_test.cpp world.cpp
  USES deepscale_operator kube_test_support)
deepscale_test(simulation_test
  SOURCES simulation/cluster.cpp simulation/operator.cpp simulation/simulation_test.cpp
  USES deepscale_operator)
if(NOT DEEPSCALE_SANITIZE)
  target_compile_options(simulation_test PRIVATE -O1) # it runs far longer than it compiles
  set_target_properties(simulation_test PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endif()
