#!/usr/bin/env bash
# Installs what is missing, builds everything and runs the tests. Arguments go to CTest.
set -euo pipefail
cd "$(dirname "$0")/.."
source deploy/common.sh

install_for_testing
build all
# The time limit only turns a hang into a failure.
ctest --test-dir build --output-on-failure --no-tests=error --timeout 900 --parallel "$(nproc)" "$@"
