#!/usr/bin/env bash
# Runs c_test against a server of its own.
set -euo pipefail
build=$(realpath "$1")
work=$(mktemp -d)
server=
trap 'kill -KILL $server 2>/dev/null || true; wait 2>/dev/null; rm -rf "$work"' EXIT

address=unix:$work/socket
"$build/bin/gpuagg-server" --small --quiet --listen "$address" &
server=$!
until "$build/bin/gpuagg" health --server "$address" &>/dev/null; do
  kill -0 $server
  sleep 0.1
done
"$build/bin/c_test" "$address" $server
