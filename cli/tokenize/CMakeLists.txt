# deepscale-tokenize is one file: a #! line, and then a zip archive, which Python runs as it is.
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} deepscale_tokenize/*.py)
foreach(module IN LISTS modules)
  configure_file(${module} ${module} COPYONLY)
endforeach()
configure_file(start.py __main__.py @ONLY)
file(CONFIGURE OUTPUT first_line CONTENT "#!/usr/bin/env python3\n")

set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/deepscale-tokenize)
add_custom_command(OUTPUT ${program}
  COMMAND ${CMAKE_COMMAND} -E tar cf modules.zip --format=zip --mtime=2000-01-01 __main__.py ${modules}
  COMMAND ${CMAKE_COMMAND} -E cat first_line modules.zip > ${program}
  COMMAND chmod +x ${program}
  DEPENDS start.py ${CMAKE_CURRENT_BINARY_DIR}/__main__.py ${modules})
add_custom_target(deepscale_tokenize DEPENDS ${program})
add_dependencies(deepscale deepscale_tokenize)
install(PROGRAMS ${program} TYPE BIN COMPONENT cli)
install(PROGRAMS ${program} TYPE BIN COMPONENT trainer) # which tokenizes with it
