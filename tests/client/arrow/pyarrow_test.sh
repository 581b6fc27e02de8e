#!/usr/bin/env bash
# Runs pyarrow_test.py, given the build folder and the bridge library.
set -euo pipefail
venv=$1/arrow-venv
[[ -x $venv/bin/pip ]] || /usr/bin/python3 -m venv "$venv"
"$venv/bin/pip" install --quiet --no-compile pyarrow==27.0.0
GPUAGG_BUILD=$1 GPUAGG_ARROW_BRIDGE=$2 exec "$venv/bin/python" -B "$(dirname "$0")/pyarrow_test.py"
