deepscale_library(rpc USES deepscale_core PRIVATE deepscale_formats httplib_header openssl)
set_source_files_properties(http.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # httplib is slow to compile
