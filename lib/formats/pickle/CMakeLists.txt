deepscale_library(pickle USES deepscale_formats PRIVATE miniz::miniz)
