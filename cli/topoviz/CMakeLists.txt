# The page's files become string constants when CMake configures, so that the linter finds them too.
foreach(part html css js)
  file(READ page.${part} page_${part})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.${part})
endforeach()
configure_file(page_parts.h.in generated/page_parts.h @ONLY)

deepscale_library(topo
  FOLDERS . ../topo
  USES deepscale_core deepscale_formats
  PRIVATE deepscale_kube deepscale_yaml)
target_include_directories(deepscale_topo PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

deepscale_program(topoviz COMPONENT cli USES deepscale_topo CLI11::CLI11)
foreach(name topoeval topoassign)
  add_custom_command(TARGET topoviz POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink topoviz $<TARGET_FILE_DIR:topoviz>/${name})
  install(PROGRAMS $<TARGET_FILE_DIR:topoviz>/${name} TYPE BIN COMPONENT cli)
endforeach()
