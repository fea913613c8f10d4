# Builds the page and its chart library into the program. The library is fetched when the command line is built, not
# when CMake configures, so the images' builds do not need it.
set(DEEPSCALE_UPLOT_DIR "" CACHE PATH "A folder with uPlot.iife.js and uPlot.min.css, for a build without a network")

set(uplot ${DEEPSCALE_UPLOT_DIR})
if(NOT uplot)
  set(uplot ${CMAKE_CURRENT_BINARY_DIR}/uplot/static)
  add_custom_command(OUTPUT ${uplot}/uPlot.iife.js ${uplot}/uPlot.min.css
    COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_LIST_DIR}/FetchChartLibrary.cmake
    DEPENDS ${CMAKE_CURRENT_LIST_DIR}/FetchChartLibrary.cmake
    COMMENT "Fetching uPlot")
endif()

file(GLOB page CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/page/*)
set_source_files_properties(ui/assets.cpp PROPERTIES
  COMPILE_DEFINITIONS "PAGE_DIR=\"${CMAKE_CURRENT_LIST_DIR}/page\";UPLOT_DIR=\"${uplot}\""
  SKIP_PRECOMPILE_HEADERS ON
  OBJECT_DEPENDS "${page};${uplot}/uPlot.iife.js;${uplot}/uPlot.min.css")
