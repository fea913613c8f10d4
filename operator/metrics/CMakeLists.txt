target_sources(deepscale_operator PRIVATE access.cpp metrics.cpp server.cpp)
target_link_libraries(deepscale_operator PRIVATE httplib_header OpenSSL::SSL prometheus_core)
# It renames httplib.
set_source_files_properties(server.cpp TARGET_DIRECTORY deepscale_operator PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
