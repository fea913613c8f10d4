# The hardware table becomes a string constant when CMake configures, so that the linter finds it too.
file(READ hardware.json hardware_table)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS hardware.json)
configure_file(hardware_table.h.in generated/hardware_table.h @ONLY)
target_include_directories(deepscale_core PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

target_sources(deepscale_core PRIVATE
  activations.cpp admission.cpp engine.cpp estimate.cpp fabric.cpp hardware.cpp memory.cpp outlook.cpp search.cpp
  sizes.cpp timing.cpp units.cpp workload.cpp)
