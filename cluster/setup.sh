#!/usr/bin/env bash
# Installs the checkout on one node of a cluster, in ~/rllib-parse-env. Its arguments go to pip.
# Every node needs the same minor version of Python, 3.11 or later.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
environment=$HOME/rllib-parse-env

[[ -x $environment/bin/python ]] || "${PYTHON:-python3}" -m venv "$environment"
# Editable, so that `ray rsync-up` is enough to try a change. Constrained, so that a worker which starts
# weeks after the head gets the same torch.
"$environment/bin/python" -m pip install --quiet --constraint "$checkout/constraints.txt" \
  --editable "$checkout[cluster]" "$@"

# Ray's commands run in an interactive shell, and must find `ray` and `rllib-parse`. By default Ray also
# turns away a node whose Python differs from the head's in its patch version.
for line in "export PATH=\"$environment/bin:\$PATH\"" "export RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor"; do
  for profile in ~/.bashrc ~/.profile; do
    grep -qxF "$line" "$profile" 2>/dev/null || echo "$line" >>"$profile"
  done
done

if nvidia-smi >/dev/null 2>&1 && ! "$environment/bin/python" -c 'import torch; torch.ones(1).cuda().sum().item()'; then
  echo "torch cannot use this node's GPU. Its default build, for CUDA 13, needs driver 580 or later." \
    "Update the driver, or give setup.sh the --extra-index-url of a build that fits." >&2
  exit 1
fi
