deepscale_library(process USES deepscale_formats Threads::Threads)
