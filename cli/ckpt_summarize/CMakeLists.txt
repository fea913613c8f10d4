deepscale_library(inspect
  SOURCES
    explain/accelerate.cpp explain/deepspeed.cpp explain/explain.cpp explain/memory.cpp
    summary/pickled.cpp summary/print.cpp summary/summary.cpp
  USES deepscale_formats
  PRIVATE deepscale_yaml)
target_link_libraries(deepscale PRIVATE deepscale_inspect)

deepscale_program(ckpt-summarize COMPONENT cli USES deepscale_inspect CLI11::CLI11)
