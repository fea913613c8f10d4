# ./dev bench planner --runs FILE builds it.
add_executable(deepscale-planner-fit EXCLUDE_FROM_ALL main.cpp)
target_link_libraries(deepscale-planner-fit PRIVATE deepscale_core)
set_target_properties(deepscale-planner-fit PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
