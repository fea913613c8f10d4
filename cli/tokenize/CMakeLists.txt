deepscale_python_verb(tokenize)
install(PROGRAMS ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/deepscale-tokenize TYPE BIN COMPONENT trainer) # which tokenizes with it
