# The CMakeLists.txt of the GPU kit: the trainer and the probe alone, against the LibTorch of a PyTorch wheel.
cmake_minimum_required(VERSION 3.25)
project(DeepScale VERSION @VERSION@ LANGUAGES CXX)

include(cmake/Settings.cmake)
include(CheckIncludeFileCXX)
check_include_file_cxx(format HAS_FORMAT)
if(NOT HAS_FORMAT)
  message(FATAL_ERROR "${CMAKE_CXX_COMPILER} is too old. Set CXX to g++ 13 or later.")
endif()
find_package(nlohmann_json 3.11 REQUIRED)
find_package(miniz 3 REQUIRED)
include(cmake/Targets.cmake)

add_subdirectory(lib)
add_subdirectory(lib/formats/pickle)
add_subdirectory(lib/process)
add_subdirectory(trainer-image/runtime)
add_subdirectory(tools/gpu_kit/probe)
