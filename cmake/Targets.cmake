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

include_directories(${PROJECT_SOURCE_DIR})

# Sets RESULT to the .cpp files in the folders, or in the current one if none is given, but for main.cpp.
function(deepscale_sources result)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  if(NOT patterns)
    set(patterns *.cpp)
  endif()
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${patterns})
  list(FILTER sources EXCLUDE REGEX "(^|/)main\\.cpp$")
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# deepscale_library(NAME [FOLDERS ...] [EXCEPT files...] [USES ...] [PRIVATE ...] [PRECOMPILE headers...])
#
# Makes the static library deepscale_NAME.
function(deepscale_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;EXCEPT;USES;PRIVATE;PRECOMPILE")
  deepscale_sources(sources ${arg_FOLDERS})
  list(REMOVE_ITEM sources ${arg_EXCEPT})
  add_library(deepscale_${name} STATIC ${sources})
  target_link_libraries(deepscale_${name} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATE})
  if(arg_PRECOMPILE)
    target_precompile_headers(deepscale_${name} PRIVATE ${arg_PRECOMPILE})
  else()
    target_precompile_headers(deepscale_${name} REUSE_FROM common_headers)
  endif()
endfunction()

add_custom_target(programs)

# deepscale_program(NAME [MAIN file] COMPONENT component USES ...)
#
# Makes build/bin/NAME from the current folder's main.cpp, which only reads flags and calls a library.
function(deepscale_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MAIN;COMPONENT" "USES")
  if(NOT arg_MAIN)
    set(arg_MAIN main.cpp)
  endif()
  add_executable(${name} ${arg_MAIN})
  target_link_libraries(${name} PRIVATE ${arg_USES})
  target_compile_definitions(${name} PRIVATE DEEPSCALE_VERSION="${PROJECT_VERSION}")
  target_compile_options(${name} PRIVATE -O0)
  add_dependencies(programs ${name})
  install(TARGETS ${name} COMPONENT ${arg_COMPONENT})
endfunction()

# deepscale_test(NAME [FOLDERS ... | SOURCES ...] USES ... [AS_ONE] [SLOW])
#
# Makes the GoogleTest program build/tests/bin/NAME. CTest runs each case in a process of its own, or with
# AS_ONE all in one, for a fixture that is slow to start. `./dev test quick` leaves out both that and SLOW.
function(deepscale_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "AS_ONE;SLOW" "" "FOLDERS;SOURCES;USES")
  if(NOT arg_SOURCES)
    deepscale_sources(arg_SOURCES ${arg_FOLDERS})
  endif()
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_USES} test_support GTest::gtest_main)
  target_compile_options(${name} PRIVATE -O0) # tables of cases take minutes to optimise
  target_precompile_headers(${name} REUSE_FROM test_headers)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  set(pace quick)
  if(arg_SLOW)
    set(pace slow)
  endif()
  if(arg_AS_ONE)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 400 LABELS slow)
  else()
    gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
      PROPERTIES TIMEOUT 120 LABELS ${pace})
  endif()
endfunction()
