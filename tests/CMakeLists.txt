add_library(test_support STATIC support/memory_bucket.cpp support/test_support.cpp)
target_link_libraries(test_support PUBLIC GTest::gmock PRIVATE deepscale_formats)
target_compile_options(test_support PRIVATE -O0)
target_precompile_headers(test_support REUSE_FROM test_headers)

deepscale_test(core_test
  FOLDERS lib/deepspeed lib/job lib/placement lib/planner lib/recovery lib/training USES deepscale_core)
deepscale_test(formats_test FOLDERS lib/formats lib/formats/yaml lib/volume USES deepscale_jobs deepscale_yaml)
deepscale_test(rpc_test FOLDERS lib/rpc USES deepscale_rpc)
deepscale_test(agent_test FOLDERS agent agent/copies agent/record USES deepscale_agent)
if(NOT DEEPSCALE_SANITIZE) # for runtime/test_bucket.py, which runs the cases about buckets against a real store
  target_link_libraries(agent_test PRIVATE deepscale_s3)
endif()
deepscale_test(launch_test FOLDERS agent/launch USES deepscale_agent deepscale_cli)
deepscale_test(cli_test FOLDERS cli cli/doctor cli/remote USES deepscale_jobs)
add_subdirectory(fuzz)
add_subdirectory(lib/kube)
add_subdirectory(operator)
add_subdirectory(${PROJECT_SOURCE_DIR}/tools/planner_fit ${PROJECT_BINARY_DIR}/tools/planner_fit)

if(DEEPSCALE_TRAINER)
  # Not for CTest: runtime/test_library.py starts it on several ranks.
  deepscale_sources(sources runtime)
  add_executable(library_test ${sources})
  target_link_libraries(library_test PRIVATE deepscale_runtime GTest::gtest_main)
  target_compile_options(library_test PRIVATE -O0)
  set_target_properties(library_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

  add_subdirectory(${PROJECT_SOURCE_DIR}/tools/gpu_kit/probe ${PROJECT_BINARY_DIR}/tools/gpu_kit/probe)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tools/light_ranks ${PROJECT_BINARY_DIR}/tools/light_ranks)

  # That test also builds the examples, against the installed package. This target only gives clang-tidy their flags.
  file(GLOB examples ${PROJECT_SOURCE_DIR}/examples/library/*.cpp)
  add_library(examples_to_lint OBJECT EXCLUDE_FROM_ALL ${examples})
  set_target_properties(examples_to_lint PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(examples_to_lint PRIVATE deepscale_runtime)
endif()
