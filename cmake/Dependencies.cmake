find_package(Threads REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(yaml-cpp 0.8 REQUIRED)
find_package(spdlog REQUIRED)
find_package(CLI11 REQUIRED)
find_package(miniz 3 REQUIRED)

# A program with the property DEEPSCALE_STATIC gets OpenSSL's archives, any other the shared libraries.
find_library(STATIC_SSL_LIBRARY libssl.a REQUIRED)
find_library(STATIC_CRYPTO_LIBRARY libcrypto.a REQUIRED)
set(is_static "$<BOOL:$<TARGET_PROPERTY:DEEPSCALE_STATIC>>")
add_library(openssl INTERFACE)
target_link_libraries(openssl INTERFACE
  "$<IF:${is_static},${STATIC_SSL_LIBRARY},OpenSSL::SSL>"
  "$<IF:${is_static},${STATIC_CRYPTO_LIBRARY},OpenSSL::Crypto>" ${CMAKE_DL_LIBS})

# Only the header: httplib's own CMake package would add shared libraries to the static agent.
find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)
add_library(httplib_header INTERFACE)
target_include_directories(httplib_header SYSTEM INTERFACE ${HTTPLIB_INCLUDE_DIR})
target_link_libraries(httplib_header INTERFACE openssl Threads::Threads)
# These change its classes and inline functions, so they are set here alone.
target_compile_definitions(httplib_header INTERFACE
  CPPHTTPLIB_OPENSSL_SUPPORT
  CPPHTTPLIB_EXPECT_100_THRESHOLD=0 # saves a round trip on every large write
  CPPHTTPLIB_LISTEN_BACKLOG=1024) # the default of 5 would drop calls when many agents report at once

# Only the core: prometheus-cpp's own CMake package would ask for the headers of zlib and curl.
find_path(PROMETHEUS_INCLUDE_DIR prometheus/text_serializer.h REQUIRED)
find_library(PROMETHEUS_CORE_LIBRARY prometheus-cpp-core REQUIRED)
add_library(prometheus_core INTERFACE)
target_include_directories(prometheus_core SYSTEM INTERFACE ${PROMETHEUS_INCLUDE_DIR})
target_link_libraries(prometheus_core INTERFACE ${PROMETHEUS_CORE_LIBRARY})

if(BUILD_TESTING)
  find_package(GTest REQUIRED)
  include(GoogleTest)
endif()
