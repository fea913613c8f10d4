# A project of its own, as yours would be. docs/library.md shows how to build and run it.
cmake_minimum_required(VERSION 3.25)
project(DeepScaleExamples LANGUAGES CXX)

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(DeepScale REQUIRED)

foreach(example own_module model_size zero3_blocks)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE DeepScale::deepscale)
endforeach()

# LibTorch's headers take most of a minute, so they are compiled once.
target_precompile_headers(own_module PRIVATE <deepscale/deepscale.h> <torch/nn/modules/linear.h>)
target_precompile_headers(model_size REUSE_FROM own_module)
target_precompile_headers(zero3_blocks REUSE_FROM own_module)
