deepscale_test(operator_test FOLDERS . controller metrics policy resources scheduler state
  USES deepscale_operator kube_test_support)
deepscale_test(simulation_test FOLDERS simulation USES deepscale_operator spdlog::spdlog SLOW)
if(NOT DEEPSCALE_SANITIZE)
  target_compile_options(simulation_test PRIVATE -O1) # it runs far longer than it compiles
  set_target_properties(simulation_test PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endif()
