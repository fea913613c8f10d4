#!/usr/bin/env bash
# Usage: create-environment.sh PREFIX none|cpu|cuda
# Installs the compiler and the libraries of environment.yml into PREFIX, with that kind of LibTorch.
set -euo pipefail

prefix=$1
libtorch=$2

packages() { sed -n '/# The local cluster/q; s/^  - //p' "$(dirname "$0")/../environment.yml"; }

case $libtorch in
  cpu) mapfile -t specs < <(packages) ;;
  none) mapfile -t specs < <(packages | grep -v ^libtorch) ;;
  cuda)
    mapfile -t specs < <(packages | grep -v ^libtorch)
    specs+=('libtorch=2.10.0=cuda129_mkl*' cuda-version=12.9 cuda-nvcc cuda-libraries-dev cuda-nvtx-dev nccl)
    specs+=(python=3.13 pip) # for the wheels below, which do not come for every Python
    export CONDA_OVERRIDE_CUDA=12.9 # the machine that builds needs no driver
    ;;
  *) echo "LibTorch comes for 'cpu' or 'cuda', not for '$libtorch'" >&2 && exit 2 ;;
esac

micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge "${specs[@]}"

# cuDNN and its frontend come from NVIDIA's wheels. The cuDNN that conda-forge pairs with this LibTorch has no attention
# in a fixed order for Blackwell, nor for long sequences, and its version decides a job's bits.
if [[ $libtorch == cuda ]]; then
  wheels=$(mktemp -d)
  trap 'rm -rf "$wheels"' EXIT
  "$prefix/bin/python" -m pip install --quiet --no-deps --target "$wheels" \
    nvidia-cudnn-cu12==9.29.0.40 -r "$(dirname "$0")/cudnn-frontend.txt"
  rm -f "$prefix"/lib/libcudnn*
  cp -r "$wheels/include" "$wheels"/nvidia/cudnn/{include,lib} "$prefix"
fi
