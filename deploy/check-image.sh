#!/usr/bin/env bash
# Builds the image, runs it with a read-only root, and asks it a query. Arguments go to the build.
#   ENGINE     the container command, with any flags of its own [docker]
#   RUN_FLAGS  more flags for its `run`, such as "--gpus all"
set -euo pipefail
cd "$(dirname "$0")/.."
read -ra engine <<<"${ENGINE:-docker}"
read -ra run_flags <<<"${RUN_FLAGS:-}"

"${engine[@]}" build --file deploy/Dockerfile --tag gpuagg "$@" .
# On a socket, so that it can meet no other server even on the host's network.
address=unix:/var/cache/gpuagg/socket
container=$("${engine[@]}" run --detach --read-only --cap-drop ALL "${run_flags[@]}" \
  --env GPUAGG_LISTEN=$address --env GPUAGG_SERVER=$address gpuagg)
trap '"${engine[@]}" logs "$container"; "${engine[@]}" rm --force --volumes "$container"' EXIT

fail() {
  echo "$1" >&2
  exit 1
}

until "${engine[@]}" exec "$container" gpuagg health &>/dev/null; do
  [[ $("${engine[@]}" inspect --format '{{.State.Running}}' "$container") == true ]] ||
    fail "The server has stopped."
  sleep 1
done
answer=$("${engine[@]}" exec --interactive "$container" \
  gpuagg query "select sum(amount) from ledger where account = 'treasury'" - <deploy/sample.csv)
[[ $answer == $'sum\n3' ]] || fail "The answer is wrong: $answer"
"${engine[@]}" stop "$container"
[[ $("${engine[@]}" inspect --format '{{.State.ExitCode}}' "$container") == 0 ]] ||
  fail "The server did not stop cleanly."
echo "The image gives the right answer."
