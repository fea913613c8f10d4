# The component `library`: libdeepscale, the libraries under it, and the package for find_package(DeepScale).
include(CMakePackageConfigHelpers)

set(package_folder lib/cmake/DeepScale)
foreach(library IN ITEMS core:core formats:formats runtime:deepscale)
  string(REPLACE ":" ";" library ${library})
  list(GET library 0 name)
  list(GET library 1 prefix)
  get_target_property(sources deepscale_${name} SOURCE_DIR)
  set_target_properties(deepscale_${name} PROPERTIES EXPORT_NAME ${prefix})
  install(TARGETS deepscale_${name} EXPORT DeepScale COMPONENT library INCLUDES DESTINATION include/DeepScale)
  install(DIRECTORY ${sources}/ DESTINATION include/DeepScale/${prefix} COMPONENT library
    FILES_MATCHING PATTERN *.h PATTERN yaml EXCLUDE)
endforeach()
target_compile_features(deepscale_core PUBLIC cxx_std_20)
install(EXPORT DeepScale NAMESPACE DeepScale:: FILE DeepScaleTargets.cmake DESTINATION ${package_folder} COMPONENT library)

write_basic_package_version_file(DeepScaleConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/DeepScaleConfig.cmake ${PROJECT_BINARY_DIR}/DeepScaleConfigVersion.cmake
  DESTINATION ${package_folder} COMPONENT library)
