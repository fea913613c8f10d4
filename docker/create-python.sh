#!/usr/bin/env bash
# Usage: create-python.sh PREFIX
# Installs the Python of the trainer's image into PREFIX: for tokenizing, the hub and the W&B bridge, without PyTorch.
# PREFIX may be moved afterwards. Its ssl/cacert.pem is for an image that has no certificates of its own.
set -euo pipefail

prefix=$1
root=$(dirname "$0")/..

# Prints NAME==VERSION, as the tests have it.
pinned() { sed -En "s/^ *(- )?$1==?(.*)/$1==\2/p" "$root/environment.yml" "$root/tools/setup/requirements.txt"; }

python=$(pinned python)
micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge "${python/==/=}" pip
"$prefix/bin/python3" -m pip install --quiet --no-cache-dir --no-compile --root-user-action=ignore \
  "$(pinned wandb)" "$(pinned transformers)" "$(pinned pyarrow)" "$(pinned numpy)" 'jinja2>=3.1'
rm -rf "${prefix:?}"/{include,share,conda-meta} "$prefix"/lib/python3*/site-packages/pyarrow/{include,tests}
# A pod cannot write bytecode, and a builder may change the files' times, by which Python would judge it stale.
"$prefix/bin/python3" -m compileall -q -f -j 0 --invalidation-mode unchecked-hash -x '/(tests?|modeling_\w+\.py)(/|$)' \
  "$prefix"/lib/python3.[0-9][0-9]
