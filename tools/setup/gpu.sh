# shellcheck shell=bash
# The GPU kit, and the compilation of the CUDA sources on a machine without CUDA.

# Prints the folder in the cache into which the wheels of the kit's requirements.txt are unpacked.
gpu_wheels() {
  local list=$1/tools/gpu_kit/requirements.txt folder
  folder=$DEEPSCALE_CACHE/wheels-$(cat "$list" "$1/docker/cudnn-frontend.txt" | sha256sum | cut -c1-12)
  if [[ ! -f $folder/.complete ]]; then
    rm -rf "$folder"
    python -m pip install --quiet --root-user-action=ignore --no-deps --no-compile --target "$folder" -r "$list" >&2 ||
      return
    touch "$folder/.complete"
  fi
  echo "$folder"
}

# Usage: write_gpu_kit CHECKOUT FOLDER
write_gpu_kit() {
  local wheels
  wheels=$(gpu_wheels "$1")
  PYTHONPATH=$1/tools python -m gpu_kit.assemble "$2" "$wheels"
}

# Usage: run_gpu_kit_on_cpu KIT ARGUMENTS...
# With the flags and the relative paths of the main build, ccache has every object.
run_gpu_kit_on_cpu() {
  CCACHE_BASEDIR=$1 exec "$1/run" "${@:2}" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
    -DCMAKE_COMPILE_WARNING_AS_ERROR=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=12 -DCMAKE_PREFIX_PATH="$CONDA_PREFIX"
}

# Usage: compile_cuda CHECKOUT [ARCHITECTURE...]
# The toolkit is that of the CUDA image. Without their dependencies its packages leave out gigabytes of libraries.
compile_cuda() {
  local wheels toolkit packages=(
    cuda-{nvcc-tools,nvvm-tools,nvvm-impl,crt-tools,cuobjdump,nvdisasm,nvrtc-dev}"=12.9"
    cuda-{crt-dev,cudart-dev,cccl,nvcc-dev,nvvm-dev}"_linux-64=12.9"
    libcublas-dev=12.9 libcusparse-dev=12.5 libcusolver-dev=11.7 libcudnn-dev=9.10 nccl=2
  )
  toolkit=$DEEPSCALE_CACHE/cuda-$(sha256sum <<<"${packages[*]}" | cut -c1-12)
  ensure_environment "$DEEPSCALE_CACHE" "$toolkit" "CUDA's compiler and headers" \
    create --no-deps --override-channels --channel conda-forge "${packages[@]}"
  wheels=$(gpu_wheels "$1")
  python "$1/tools/lint/cuda.py" "$toolkit" "$wheels/include" "${@:2}"
}
