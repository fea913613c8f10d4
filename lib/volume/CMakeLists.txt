deepscale_library(volume USES deepscale_formats Threads::Threads)
