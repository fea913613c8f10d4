deepscale_library(kube
  USES deepscale_core Threads::Threads
  PRIVATE deepscale_process deepscale_yaml httplib_header OpenSSL::SSL)
set_source_files_properties(connection.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # httplib is slow to compile
