# Makes the target NAME, whose precompiled HEADERS other targets with the same options can reuse.
function(deepscale_precompile name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;OPTIONS;USES")
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} STATIC ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} PRIVATE nlohmann_json::nlohmann_json ${arg_USES})
  target_compile_options(${name} PRIVATE ${arg_OPTIONS})
  target_precompile_headers(${name} PRIVATE <chrono> <filesystem> <format> <nlohmann/json.hpp> <thread> ${arg_HEADERS})
endfunction()

deepscale_precompile(common_headers)
if(BUILD_TESTING)
  deepscale_precompile(test_headers HEADERS <gmock/gmock.h> OPTIONS -O0 USES GTest::gmock)
endif()

# deepscale_library(NAME SOURCES ... [USES ...] [PRIVATE ...] [PREFIX dir] [PRECOMPILE headers...])
#
# Makes the static library deepscale_NAME from the current folder, whose headers are included as
# "PREFIX/..." (default: NAME). They are reached through a link in a folder of their own, so a target can
# include only what it names under USES: that is what keeps the layers apart.
function(deepscale_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PREFIX" "SOURCES;USES;PRIVATE;PRECOMPILE")
  if(NOT arg_PREFIX)
    set(arg_PREFIX ${name})
  endif()
  set(root ${PROJECT_BINARY_DIR}/include/${arg_PREFIX})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${arg_PREFIX} SYMBOLIC)
  add_library(deepscale_${name} STATIC ${arg_SOURCES})
  target_include_directories(deepscale_${name} PUBLIC $<BUILD_INTERFACE:${root}>)
  target_link_libraries(deepscale_${name} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATE})
  if(arg_PRECOMPILE)
    target_precompile_headers(deepscale_${name} PRIVATE ${arg_PRECOMPILE})
  else()
    target_precompile_headers(deepscale_${name} REUSE_FROM common_headers)
  endif()
endfunction()

add_custom_target(programs)

# deepscale_program(NAME COMPONENT component USES ...)
#
# Makes build/bin/NAME from the current folder's main.cpp, which only reads flags and calls a library.
function(deepscale_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "COMPONENT" "USES")
  add_executable(${name} main.cpp)
  target_link_libraries(${name} PRIVATE ${arg_USES})
  target_compile_definitions(${name} PRIVATE DEEPSCALE_VERSION="${PROJECT_VERSION}")
  target_compile_options(${name} PRIVATE -O0)
  add_dependencies(programs ${name})
  install(TARGETS ${name} COMPONENT ${arg_COMPONENT})
endfunction()

# deepscale_test(NAME SOURCES ... USES ... [AS_ONE])
#
# Makes the GoogleTest program build/tests/bin/NAME. CTest runs each case in a process of its own, or with
# AS_ONE all in one, for a fixture that is slow to start.
function(deepscale_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "AS_ONE" "" "SOURCES;USES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_USES} test_support GTest::gtest_main)
  target_compile_options(${name} PRIVATE -O0) # tables of cases take minutes to optimise
  target_precompile_headers(${name} REUSE_FROM test_headers)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  if(arg_AS_ONE)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 400)
  else()
    gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 120)
  endif()
endfunction()
