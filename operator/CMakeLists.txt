deepscale_library(operator
  FOLDERS controller metrics policy resources scheduler state
  USES deepscale_core
  PRIVATE deepscale_kube deepscale_rpc deepscale_process httplib_header OpenSSL::SSL prometheus_core spdlog::spdlog)
set_source_files_properties(metrics/server.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # httplib is slow to compile

deepscale_program(deepscale-operator COMPONENT operator USES deepscale_operator CLI11::CLI11)
if(NOT DEEPSCALE_SANITIZE)
  # The linker keeps main.cpp's copies of the standard library's templates for the whole program.
  target_compile_options(deepscale-operator PRIVATE -O2)
endif()
