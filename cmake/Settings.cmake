# How everything is compiled, here and in the GPU kit.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# Instantiating the JSON library's and LibTorch's templates takes most of the time of the compiler and of
# clang-tidy, so files are compiled in batches. A name in an unnamed namespace must be unique in its target.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each target's files in batches")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12 CACHE STRING "Files in a batch")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-pthread>")
# Keeps the checkout's path out of __FILE__, so that ccache serves every checkout.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=>")
# The Python module is linked from the same objects as the programs. Programs get the flag too, since they share
# precompiled headers with libraries.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fPIC;-fno-semantic-interposition>" "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-fPIC>")
