add_library(test_support STATIC support/test_support.cpp)
target_include_directories(test_support PUBLIC support)
target_link_libraries(test_support PUBLIC GTest::gmock PRIVATE deepscale_formats)
target_compile_options(test_support PRIVATE -O0)
target_precompile_headers(test_support REUSE_FROM test_headers)

deepscale_test(core_test
  SOURCES core/job_test.cpp core/recovery_test.cpp core/training_test.cpp
  USES deepscale_core)
deepscale_test(formats_test SOURCES formats/input_test.cpp formats/output_test.cpp USES deepscale_formats)
deepscale_test(yaml_test SOURCES formats/yaml/reader_test.cpp USES deepscale_yaml)
deepscale_test(link_test SOURCES link/link_test.cpp USES deepscale_link)
deepscale_test(agent_test SOURCES agent/board_test.cpp USES deepscale_agent)
deepscale_test(cli_test SOURCES cli/cli_test.cpp USES deepscale_cli)
add_subdirectory(core/cluster)
add_subdirectory(operator)
add_subdirectory(kube)
