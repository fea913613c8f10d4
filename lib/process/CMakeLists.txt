deepscale_library(process SOURCES child.cpp cores.cpp exec_arrays.cpp waiter.cpp USES deepscale_formats Threads::Threads)
