add_library(kube_test_support STATIC support/scripted_server.cpp support/support.cpp)
target_link_libraries(kube_test_support PUBLIC deepscale_kube GTest::gmock)
target_compile_options(kube_test_support PRIVATE -O0)

deepscale_test(kube_test SOURCES client_test.cpp config_test.cpp watch_cache_test.cpp USES kube_test_support)

# One CTest test, so that etcd and the API server start once.
add_executable(kube_api_server_test api_server_test.cpp support/control_plane.cpp)
target_link_libraries(kube_api_server_test PRIVATE kube_test_support GTest::gtest_main)
target_compile_options(kube_api_server_test PRIVATE -O0)
set_target_properties(kube_api_server_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_test(NAME kube_api_server_test COMMAND kube_api_server_test)
set_tests_properties(kube_api_server_test PROPERTIES TIMEOUT 400)
