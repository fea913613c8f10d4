# The LibTorch of a PyTorch wheel, for find_package(Torch). The wheel's own package wants a whole CUDA toolkit.
# backend.py sets TORCH_INSTALL_PREFIX, and for CUDA the compiler and WHEEL_CUDA_RUNTIME.
if(TARGET torch)
  return()
endif()

set(libraries ${TORCH_INSTALL_PREFIX}/lib)
add_library(torch INTERFACE IMPORTED)
target_include_directories(torch INTERFACE ${TORCH_INSTALL_PREFIX}/include ${TORCH_INSTALL_PREFIX}/include/torch/csrc/api/include)
target_link_libraries(torch INTERFACE ${libraries}/libtorch_cpu.so ${libraries}/libc10.so)
# The linker does not find all that those load, though they do.
target_link_options(torch INTERFACE LINKER:--allow-shlib-undefined)

if(WHEEL_CUDA_RUNTIME)
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  enable_language(CUDA)
  add_library(torch_cuda INTERFACE IMPORTED)
  # NVIDIA's wheels have the libraries' headers, and the compiler has the rest.
  file(GLOB headers ${TORCH_INSTALL_PREFIX}/../nvidia/*/include)
  target_include_directories(torch_cuda INTERFACE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${headers})
  target_compile_options(torch_cuda INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
  target_link_libraries(torch_cuda INTERFACE ${libraries}/libtorch_cuda.so ${libraries}/libc10_cuda.so ${WHEEL_CUDA_RUNTIME})
  target_link_libraries(torch INTERFACE torch_cuda)
endif()
