#!/usr/bin/env bash
# Usage: compile.sh PREFIX operator|trainer OUT
# Compiles a component with the environment in PREFIX. OUT/bin gets its programs, OUT/lib their libraries.
set -euo pipefail

prefix=$1
component=$2
out=$3
here=$(dirname "$0")

case $component in
  operator) with_trainer=OFF targets=(deepscale-operator) ;;
  trainer) with_trainer=ON targets=(deepscale-agent deepscale-bucket deepscale_tokenize deepscale-trainer) ;;
  *) echo "The components are 'operator' and 'trainer', not '$component'" >&2 && exit 2 ;;
esac

build=$(mktemp -d)
trap 'rm -rf "$build"' EXIT
export CONDA_PREFIX=$prefix CXX=$prefix/bin/g++ PATH=$prefix/bin:$PATH
# Without a GPU to ask, LibTorch's CMake package needs the architectures named: Ampere to Blackwell.
export TORCH_CUDA_ARCH_LIST=${TORCH_CUDA_ARCH_LIST:-8.0;9.0;10.0;12.0+PTX}

# Removing a build RPATH on install would leave an empty entry, which loads libraries from the current folder.
cmake -S "$here/.." -B "$build" --preset default -DBUILD_TESTING=OFF -DDEEPSCALE_TRAINER="$with_trainer" \
  -DDEEPSCALE_PYTHON=OFF -DCMAKE_SKIP_RPATH=ON
cmake --build "$build" --parallel "$(nproc)" --target "${targets[@]}"
cmake --install "$build" --component "$component" --prefix "$out" --strip
"$here/collect-libraries.sh" "$prefix" "$out"
