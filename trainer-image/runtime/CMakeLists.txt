find_package(Torch 2.10 REQUIRED)

# Each folder uses only those before it.
deepscale_library(runtime
  FOLDERS device comm ops/kernels ops parallel optim models train checkpoint
  EXCEPT comm/nccl.cpp ops/cudnn_attention.cpp
  USES deepscale_formats torch
  PRECOMPILE <format> <nlohmann/json.hpp> <torch/csrc/distributed/c10d/Backend.hpp> <torch/nn/module.h>)
set_source_files_properties(comm/gloo.cpp comm/nccl.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(ops/kernels/cpu.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS "-O3;-fno-math-errno;-fno-trapping-math")
target_include_directories(deepscale_runtime INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
set_target_properties(deepscale_runtime PROPERTIES OUTPUT_NAME deepscale)
target_compile_definitions(deepscale_runtime PUBLIC USE_DISTRIBUTED USE_C10D_GLOO)

# at::parallel_for is a template, and runs on one thread without this.
find_package(OpenMP REQUIRED COMPONENTS CXX)
target_compile_options(deepscale_runtime PRIVATE $<$<COMPILE_LANGUAGE:CXX>:${OpenMP_CXX_FLAGS}>)
target_link_libraries(deepscale_runtime PRIVATE OpenMP::OpenMP_CXX)

if(TARGET torch_cuda)
  find_path(CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend.h REQUIRED)
  find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
  target_include_directories(deepscale_runtime SYSTEM PRIVATE
    ${CUDNN_FRONTEND_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR} ${NCCL_INCLUDE_DIR})
  target_sources(deepscale_runtime PRIVATE comm/nccl.cpp ops/kernels/gpu.cu ops/cudnn_attention.cpp)
  set_source_files_properties(ops/kernels/gpu.cu PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  # The frontend is large and only builds graphs. LibTorch holds another version of it, so ours stays hidden.
  set_source_files_properties(ops/cudnn_attention.cpp PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS "-O1;-fvisibility=hidden")
  target_link_libraries(deepscale_runtime PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(deepscale_runtime PROPERTIES CUDA_STANDARD 20)
  target_compile_definitions(deepscale_runtime PRIVATE DEEPSCALE_CUDA USE_C10D_NCCL)
elseif(DEEPSCALE_REQUIRE_CUDA)
  message(FATAL_ERROR "The LibTorch in ${TORCH_INSTALL_PREFIX} has no CUDA. docker/create-environment.sh makes one that has.")
endif()

find_path(GLOO_INCLUDE_DIR gloo/context.h HINTS ${TORCH_INSTALL_PREFIX}/include NO_DEFAULT_PATH)
if(NOT GLOO_INCLUDE_DIR) # see comm/gloo.cpp
  foreach(header algorithm common/error context rendezvous/store transport/device)
    file(CONFIGURE OUTPUT empty/gloo/${header}.h CONTENT "")
  endforeach()
  target_include_directories(deepscale_runtime PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/empty)
  target_compile_definitions(deepscale_runtime PRIVATE DEEPSCALE_DECLARE_GLOO)
endif()

# A job's rank is no part of the library, whose users need not have what it takes to fetch and convert inputs.
deepscale_sources(sources rank)
add_library(deepscale_rank STATIC ${sources})
target_link_libraries(deepscale_rank PUBLIC deepscale_runtime PRIVATE deepscale_pickle deepscale_process)
target_compile_definitions(deepscale_rank PRIVATE $<TARGET_PROPERTY:deepscale_runtime,COMPILE_DEFINITIONS>)
target_compile_options(deepscale_rank PRIVATE ${OpenMP_CXX_FLAGS})
target_precompile_headers(deepscale_rank REUSE_FROM deepscale_runtime)

deepscale_program(deepscale-trainer COMPONENT trainer USES deepscale_rank $<TARGET_NAME_IF_EXISTS:deepscale_s3>)
