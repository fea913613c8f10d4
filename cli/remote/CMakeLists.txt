deepscale_library(jobs
  SOURCES
    access/cluster.cpp access/interrupt.cpp access/job_logs.cpp access/job_volume.cpp access/pod_session.cpp
    access/temporary_pod.cpp access/volume_location.cpp access/volume_pod.cpp
    show/chart.cpp show/status_text.cpp show/summary.cpp show/terminal.cpp
    code.cpp copy.cpp failure.cpp logs.cpp manage.cpp status.cpp submit.cpp
    ui/assets.cpp ui/cluster_source.cpp ui/folder_source.cpp ui/guard.cpp ui/server.cpp
  USES deepscale_cli deepscale_kube deepscale_topo deepscale_volume
  PRIVATE httplib_header)
set_source_files_properties(ui/assets.cpp ui/server.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(deepscale PRIVATE deepscale_jobs)

add_subdirectory(doctor)
include(ui/Assets.cmake)
