cmake_minimum_required(VERSION 3.25)
project(DeepScale VERSION 0.1.0 LANGUAGES CXX)

option(DEEPSCALE_TRAINER "Build the trainer, which needs LibTorch" ON)
option(BUILD_TESTING "Build the tests" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(lib/core)
add_subdirectory(lib/formats)
add_subdirectory(lib/kube)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
