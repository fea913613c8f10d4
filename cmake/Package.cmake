# The component `library`: libdeepscale, the libraries under it, and the package for find_package(DeepScale).
include(CMakePackageConfigHelpers)
include(cmake/Includes.cmake)

set(package_folder lib/cmake/DeepScale)
set_target_properties(deepscale_core PROPERTIES EXPORT_NAME core)
set_target_properties(deepscale_formats PROPERTIES EXPORT_NAME formats)
set_target_properties(deepscale_runtime PROPERTIES EXPORT_NAME deepscale)
install(TARGETS deepscale_core deepscale_formats deepscale_runtime
  EXPORT DeepScale COMPONENT library INCLUDES DESTINATION include/DeepScale)

# Only the public header, and those that it needs.
deepscale_include_closure(${PROJECT_SOURCE_DIR} trainer-image/runtime/include/deepscale/deepscale.h headers)
foreach(header IN LISTS headers)
  cmake_path(GET header PARENT_PATH folder)
  string(REPLACE trainer-image/runtime/include/ "" folder ${folder})
  install(FILES ${header} DESTINATION include/DeepScale/${folder} COMPONENT library)
endforeach()
# So that a change to their includes is seen. They rarely change without a long build following.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
target_compile_features(deepscale_core PUBLIC cxx_std_20)
install(EXPORT DeepScale NAMESPACE DeepScale:: FILE DeepScaleTargets.cmake DESTINATION ${package_folder} COMPONENT library)

write_basic_package_version_file(DeepScaleConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/DeepScaleConfig.cmake ${PROJECT_BINARY_DIR}/DeepScaleConfigVersion.cmake
  DESTINATION ${package_folder} COMPONENT library)
