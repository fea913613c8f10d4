deepscale_library(doctor
  SOURCES doctor.cpp finding.cpp installation.cpp interview.cpp nodes.cpp permissions.cpp test_job.cpp testimony.cpp
  USES deepscale_jobs)
target_link_libraries(deepscale PRIVATE deepscale_doctor)
