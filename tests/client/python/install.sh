#!/usr/bin/env bash
# Makes a virtual environment in the given folder, with the tests' requirements and the package.
set -euo pipefail
here=$(dirname "$0")
venv=$1

if ! cmp --silent "$here/requirements.txt" "$venv/requirements.txt"; then
  /usr/bin/python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --no-compile --requirement "$here/requirements.txt"
  cp "$here/requirements.txt" "$venv"
fi
"$venv/bin/pip" install --quiet --no-build-isolation --no-deps --force-reinstall \
  "$here/../../../client/python"
