#!/usr/bin/env bash
# Installs the checkout on one node of a cluster, in ~/rllib-parse-env. It needs Python 3.11 or later.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
environment=$HOME/rllib-parse-env

[[ -x $environment/bin/python ]] || "${PYTHON:-python3}" -m venv "$environment"
# Editable, so that `ray rsync-up` is enough to try a change.
"$environment/bin/python" -m pip install --quiet --editable "$checkout[cluster]" "$@"

# Ray's commands run in an interactive shell, and must find `ray` and `rllib-parse`.
line="export PATH=\"$environment/bin:\$PATH\""
for profile in ~/.bashrc ~/.profile; do
  grep -qxF "$line" "$profile" 2>/dev/null || echo "$line" >>"$profile"
done
