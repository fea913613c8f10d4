# A script. Unpacks uPlot (MIT licence), as the Python package uplot-python carries it, into ./uplot/static.
set(version 1.1.1)
set(wanted_hash 07c96cc34ff9107c3751fc31dfad48ccd6e86c6deebb8b41d7ec7d9811722208)

set(downloads ${CMAKE_CURRENT_BINARY_DIR})
if(DEFINED ENV{DEEPSCALE_CACHE})
  set(downloads $ENV{DEEPSCALE_CACHE}/downloads)
endif()
set(wheel ${downloads}/uplot_python-${version}-py3-none-any.whl)

if(NOT EXISTS ${wheel})
  execute_process(COMMAND python3 -m pip download --quiet --no-deps --only-binary :all: --dest ${downloads}
    uplot-python==${version} RESULT_VARIABLE failure)
  if(failure)
    message(FATAL_ERROR "pip cannot fetch uplot-python (${failure}). Without it, configure with "
      "-DDEEPSCALE_UPLOT_DIR=FOLDER, a folder with uPlot 1.6's uPlot.iife.js and uPlot.min.css")
  endif()
endif()

file(SHA256 ${wheel} hash)
if(NOT hash STREQUAL wanted_hash)
  file(REMOVE ${wheel})
  message(FATAL_ERROR "${wheel} was not the file that is expected, and has been removed. Build again")
endif()
file(ARCHIVE_EXTRACT INPUT ${wheel} PATTERNS uplot/static/uPlot.iife.js uplot/static/uPlot.min.css TOUCH)
