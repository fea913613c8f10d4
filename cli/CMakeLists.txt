deepscale_library(cli
  SOURCES
    api_rules.cpp export.cpp job_file.cpp programs.cpp
    run/console.cpp run/container.cpp run/local_node.cpp run/run.cpp
  USES deepscale_link deepscale_process deepscale_yaml)

deepscale_program(deepscale COMPONENT cli USES deepscale_cli CLI11::CLI11)
add_custom_command(TARGET deepscale POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink deepscale $<TARGET_FILE_DIR:deepscale>/kubectl-deepscale)
install(PROGRAMS $<TARGET_FILE_DIR:deepscale>/kubectl-deepscale TYPE BIN COMPONENT cli)

add_subdirectory(completion)
add_subdirectory(inspect)
add_subdirectory(jobs)
add_subdirectory(plan)
add_subdirectory(tokenize)
