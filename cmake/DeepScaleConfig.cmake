# Provides DeepScale::deepscale.
include(CMakeFindDependencyMacro)
find_dependency(nlohmann_json)
find_dependency(OpenMP)
find_dependency(Torch)
include(${CMAKE_CURRENT_LIST_DIR}/DeepScaleTargets.cmake)
