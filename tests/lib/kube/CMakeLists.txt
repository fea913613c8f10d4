add_library(kube_test_support STATIC support/scripted_server.cpp support/support.cpp)
target_link_libraries(kube_test_support PUBLIC deepscale_formats deepscale_kube test_support)
target_compile_options(kube_test_support PRIVATE -O0)
target_precompile_headers(kube_test_support REUSE_FROM test_headers)

deepscale_test(kube_test SOURCES client_test.cpp config_test.cpp watch_cache_test.cpp USES kube_test_support)
deepscale_test(kube_api_server_test
  SOURCES api_server_test.cpp support/control_plane.cpp USES deepscale_process kube_test_support AS_ONE)
