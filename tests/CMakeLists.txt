add_library(test_support STATIC support/test_support.cpp)
target_include_directories(test_support PUBLIC support)
target_link_libraries(test_support PUBLIC GTest::gmock PRIVATE deepscale_formats)
target_compile_options(test_support PRIVATE -O0)
target_precompile_headers(test_support REUSE_FROM test_headers)

deepscale_test(core_test
  SOURCES core/deepspeed_test.cpp core/job_test.cpp core/layout_test.cpp core/recovery_test.cpp core/training_test.cpp
  USES deepscale_core)
deepscale_test(formats_test SOURCES formats/input_test.cpp formats/output_test.cpp USES deepscale_formats)
deepscale_test(yaml_test SOURCES formats/yaml/reader_test.cpp USES deepscale_yaml)
deepscale_test(link_test SOURCES link/limits_test.cpp link/link_test.cpp USES deepscale_link)
deepscale_test(agent_test SOURCES agent/board_test.cpp USES deepscale_agent)
deepscale_test(cli_test SOURCES cli/cli_test.cpp USES deepscale_cli)
add_subdirectory(core/cluster)
add_subdirectory(fuzz)
add_subdirectory(operator)
add_subdirectory(kube)
add_subdirectory(jobs)
add_subdirectory(plan)
add_subdirectory(programs)
add_subdirectory(record)

if(DEEPSCALE_TRAINER)
  # Not for CTest: runtime/test_library.py starts it on several ranks.
  add_executable(library_test
    runtime/attention_test.cpp runtime/library_test.cpp runtime/operations_test.cpp runtime/repeatable_test.cpp
    runtime/store_test.cpp)
  target_link_libraries(library_test PRIVATE deepscale_runtime GTest::gtest_main)
  target_compile_options(library_test PRIVATE -O0)
  set_target_properties(library_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

  add_subdirectory(${PROJECT_SOURCE_DIR}/tools/gpu_kit/probe ${PROJECT_BINARY_DIR}/tools/gpu_kit/probe)

  # That test also builds the examples, against the installed package. This target only gives clang-tidy their flags.
  file(GLOB examples ${PROJECT_SOURCE_DIR}/examples/library/*.cpp)
  add_library(examples_to_lint OBJECT EXCLUDE_FROM_ALL ${examples})
  set_target_properties(examples_to_lint PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(examples_to_lint PRIVATE deepscale_runtime)
endif()
