add_library(probe_objects OBJECT kernels.cpp main.cpp steps.cpp)
target_link_libraries(probe_objects PUBLIC deepscale_runtime)
target_compile_options(probe_objects PRIVATE -O0)

add_executable(deepscale-probe)
target_link_libraries(deepscale-probe PRIVATE probe_objects)

# Its launch_on_cpu takes the place of the library's.
add_executable(deepscale-probe-emulated emulated_gpu.cpp)
target_link_libraries(deepscale-probe-emulated PRIVATE probe_objects)
target_compile_options(deepscale-probe-emulated PRIVATE -O0)

set_target_properties(deepscale-probe deepscale-probe-emulated PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
