# Puts the package together in build/python/deepscale, from links to its sources and the module _C.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
foreach(name TORCH_INSTALL_PREFIX Torch_VERSION)
  get_directory_property(${name} DIRECTORY ${PROJECT_SOURCE_DIR}/trainer-image/runtime DEFINITION ${name})
endforeach()
find_library(TORCH_PYTHON_LIBRARY torch_python HINTS ${TORCH_INSTALL_PREFIX}/lib REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/deepscale)
file(CONFIGURE OUTPUT ${package}/_build.py CONTENT [[
VERSION = "@PROJECT_VERSION@"
TORCH_VERSION = "@Torch_VERSION@"
CUDA_VERSION = "@WHEEL_CUDA_VERSION@"
]] @ONLY)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/deepscale deepscale/*.py deepscale/*.pyi deepscale/py.typed)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/deepscale/${module} ${package}/${module} SYMBOLIC)
  install(FILES deepscale/${module} DESTINATION deepscale COMPONENT python)
endforeach()

deepscale_sources(sources bindings)
Python_add_library(deepscale_python MODULE WITH_SOABI ${sources})
set_target_properties(deepscale_python PROPERTIES OUTPUT_NAME _C LIBRARY_OUTPUT_DIRECTORY ${package})
target_link_libraries(deepscale_python PRIVATE deepscale_rank deepscale_s3 ${TORCH_PYTHON_LIBRARY})
target_compile_options(deepscale_python PRIVATE -O0 -fvisibility=hidden) # it only passes arguments on
# Debian keeps a part of Python's headers there, where conda's compiler does not look.
target_compile_options(deepscale_python PRIVATE -idirafter/usr/include)
target_link_options(deepscale_python PRIVATE LINKER:--exclude-libs,ALL)
install(TARGETS deepscale_python DESTINATION deepscale COMPONENT python)
install(FILES ${package}/_build.py DESTINATION deepscale COMPONENT python)

if(SKBUILD) # see tools/wheel
  add_custom_target(wheel DEPENDS
    ckpt-summarize deepscale deepscale-agent deepscale-bucket deepscale-trainer deepscale_python topoviz)
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND [[${Python_EXECUTABLE}]]
    [[${PROJECT_SOURCE_DIR}/tools/wheel/bundle.py]] [[${WHEEL_TOOLCHAIN}]] \"\${CMAKE_INSTALL_PREFIX}\" [[${WHEEL_CUDA_RUNTIME}]])"
    COMPONENT wheel)
endif()
