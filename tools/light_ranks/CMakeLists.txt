# ./dev bench scale builds it.
add_executable(deepscale-light-ranks EXCLUDE_FROM_ALL bubble.cpp limits.cpp main.cpp)
target_link_libraries(deepscale-light-ranks PRIVATE deepscale_runtime)
set_target_properties(deepscale-light-ranks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
