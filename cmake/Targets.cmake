# deepscale_library(NAME SOURCES ... [USES ...] [PRIVATE ...] [PREFIX dir])
#
# Makes the static library deepscale_NAME from the current folder, whose headers are included as
# "PREFIX/..." (default: NAME). They are reached through a link in a folder of their own, so a target can
# include only what it names under USES: that is what keeps the layers apart.
function(deepscale_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PREFIX" "SOURCES;USES;PRIVATE")
  if(NOT arg_PREFIX)
    set(arg_PREFIX ${name})
  endif()
  set(root ${PROJECT_BINARY_DIR}/include/${arg_PREFIX})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${arg_PREFIX} SYMBOLIC)
  add_library(deepscale_${name} STATIC ${arg_SOURCES})
  target_include_directories(deepscale_${name} PUBLIC ${root})
  target_link_libraries(deepscale_${name} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATE})
endfunction()

# deepscale_test(NAME SOURCES ... USES ... [NEEDS_CLUSTER])
#
# Makes the GoogleTest program build/tests/bin/NAME. CTest runs it, unless it needs the local cluster:
# those are run by the cluster's tests.
function(deepscale_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NEEDS_CLUSTER" "" "SOURCES;USES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_USES} GTest::gmock GTest::gtest_main)
  target_compile_options(${name} PRIVATE -O0) # tables of cases take minutes to optimise
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  if(NOT arg_NEEDS_CLUSTER)
    gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 120)
  endif()
endfunction()
