find_library(STATIC_CRYPTO_LIBRARY libcrypto.a REQUIRED)

deepscale_library(rpc
  USES deepscale_core
  PRIVATE deepscale_formats httplib_header)
target_include_directories(deepscale_rpc SYSTEM PRIVATE ${OPENSSL_INCLUDE_DIR})
# A program with the property DEEPSCALE_STATIC gets OpenSSL's archive, any other the shared library.
target_link_libraries(deepscale_rpc INTERFACE
  "$<IF:$<BOOL:$<TARGET_PROPERTY:DEEPSCALE_STATIC>>,${STATIC_CRYPTO_LIBRARY},OpenSSL::Crypto>" ${CMAKE_DL_LIBS})
# httplib's default of 5 would drop calls when many agents report at once.
set_source_files_properties(http.cpp PROPERTIES COMPILE_DEFINITIONS CPPHTTPLIB_LISTEN_BACKLOG=1024)
