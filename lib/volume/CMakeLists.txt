deepscale_library(volume
  SOURCES
    checkpoints.cpp copy.cpp files.cpp history.cpp log_gaps.cpp log_reader.cpp message.cpp probe.cpp
    reading.cpp service.cpp
  USES deepscale_formats Threads::Threads)
