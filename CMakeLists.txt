cmake_minimum_required(VERSION 3.25)
project(DeepScale VERSION 0.1.0 LANGUAGES CXX)

option(DEEPSCALE_TRAINER "Build the trainer, which needs LibTorch" ON)
option(DEEPSCALE_REQUIRE_CUDA "Fail unless that LibTorch has CUDA" OFF)
option(BUILD_TESTING "Build the tests" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# Instantiating the JSON library's and LibTorch's templates takes most of the time of the compiler and of
# clang-tidy, so files are compiled in batches. A name in an unnamed namespace must be unique in its target.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each target's files in batches")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -pthread)

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(lib/core)
add_subdirectory(lib/formats)
add_subdirectory(lib/kube)
add_subdirectory(lib/link)
add_subdirectory(lib/process)
add_subdirectory(cli)
add_subdirectory(cli/topo)
add_subdirectory(operator)
add_subdirectory(trainer-image/agent)
if(DEEPSCALE_TRAINER)
  add_subdirectory(trainer-image/runtime)
  include(cmake/Package.cmake)
endif()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
