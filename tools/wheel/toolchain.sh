#!/usr/bin/env bash
# Usage: toolchain.sh [CUDA_VERSION]
# Prints the folder with the compiler and the libraries that build the wheel, which it installs the first time.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/deepscale
# shellcheck source=tools/setup/environment.sh
source "$root/tools/setup/environment.sh"

mapfile -t packages < <(sed -n '/# The local cluster/q; s/^  - //p' "$root/environment.yml" | grep -Ev '^(libtorch|gtest|gmock)=')
packages+=(patchelf=0.17.2)
if [[ -n ${1:-} ]]; then packages+=("cuda-version=$1" cuda-nvcc-impl); fi

prefix=$cache/toolchain-$(sha256sum <<<"${packages[*]}" | cut -c1-12)
ensure_environment "$cache" "$prefix" "a compiler and the libraries" \
  create --override-channels --channel conda-forge "${packages[@]}"
echo "$prefix"
