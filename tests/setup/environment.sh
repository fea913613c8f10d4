# shellcheck shell=bash
# Creates the conda environment of environment.yml in the user's cache, and activates it.

# Prints the path of a program that can create conda environments, fetching micromamba if there is none.
find_installer() {
  local cache=$1 name
  for name in micromamba "$cache/bin/micromamba" mamba conda; do
    command -v "$name" && return
  done
  local url=https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-linux-64
  mkdir -p "$cache/bin"
  if ! { curl -fsSL -o "$cache/bin/download" "$url" || wget -qO "$cache/bin/download" "$url"; }; then
    echo "./dev: cannot download micromamba. Put micromamba, mamba or conda on the PATH and try again." >&2
    return 1
  fi
  chmod +x "$cache/bin/download"
  mv "$cache/bin/download" "$cache/bin/micromamba"
  echo "$cache/bin/micromamba"
}

enter_environment() {
  local root=$1 cache=$2 installer
  if [[ $(uname -sm) != "Linux x86_64" ]]; then
    echo "./dev: DeepScale builds on Linux x86_64, and this is $(uname -sm). Use a Linux machine or VM." >&2
    return 1
  fi
  # Named after its description, so that checkouts of different ages can share the cache.
  CONDA_PREFIX=$cache/env-$(sha256sum "$root/environment.yml" | cut -c1-12)
  if [[ ! -f $CONDA_PREFIX/.complete ]]; then
    installer=$(find_installer "$cache")
    echo "Installing the compiler, LibTorch and Kubernetes into $CONDA_PREFIX (once)" >&2
    rm -rf "$CONDA_PREFIX"
    mkdir -p "$cache"
    if ! MAMBA_ROOT_PREFIX=$cache/mamba "$installer" env create --yes --prefix "$CONDA_PREFIX" \
      --file "$root/environment.yml" >"$cache/install.log" 2>&1; then
      tail -n 30 "$cache/install.log" >&2
      echo "./dev: the installation failed; $cache/install.log has all of its output." >&2
      return 1
    fi
    touch "$CONDA_PREFIX/.complete"
  fi
  export CONDA_PREFIX CXX=$CONDA_PREFIX/bin/g++ PATH=$root/build/bin:$CONDA_PREFIX/bin:$PATH
  export DEEPSCALE_CACHE=$cache
  export CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
}
