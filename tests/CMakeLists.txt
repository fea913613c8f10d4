add_subdirectory(formats/yaml)
add_subdirectory(kube)
