deepscale_library(agent
  SOURCES
    board.cpp detective.cpp finish_marks.cpp isolation.cpp lookout.cpp nccl_log.cpp ranks.cpp stuck_ranks.cpp
    supervisor.cpp tether.cpp transcript.cpp vanishing_output.cpp verbs.cpp launch/code.cpp launch/launch.cpp
    launch/launchers.cpp launch/preparation.cpp launch/resume.cpp launch/stand_in.cpp
  USES deepscale_link deepscale_process)

deepscale_program(deepscale-agent COMPONENT trainer USES deepscale_agent CLI11::CLI11)
if(NOT DEEPSCALE_SANITIZE) # their runtimes cannot be linked statically
  set_target_properties(deepscale-agent PROPERTIES DEEPSCALE_STATIC ON)
  # glibc warns that name look-ups need its shared libraries; the agent only ever resolves numeric addresses.
  target_link_options(deepscale-agent PRIVATE -static -s LINKER:--no-warnings)
endif()

add_subdirectory(record)
add_subdirectory(volume)
