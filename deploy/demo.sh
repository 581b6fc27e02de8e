#!/usr/bin/env bash
# Installs what is missing, builds gpuagg, serves a thousand dashboards, answers a query and compares
# coalesced calls with per-call OpenCL. Uses a GPU if OpenCL finds one, and otherwise the CPU through
# PoCL.
set -euo pipefail
cd "$(dirname "$0")/.."
source deploy/common.sh

install_for_building
build gpuagg gpuagg-server baselines

# A million events for each core, but no more than one for each KiB of free memory.
rows=$(awk -v cores="$(nproc)" '/^MemAvailable:/ {
  printf "%d", (cores * 1e6 < $2 ? cores * 1e6 : $2) }' /proc/meminfo)
cat <<TEXT

\$ build/bin/gpuagg bench tenants --rows $rows
1,024 callers each ask for one of eight dashboard panels, for any tenant and any 30 days, such as:
  select product, sum(amount) from events where tenant = 42 and ts >= '2025-03-01 10:23:45.120734'
    and ts < '2025-03-31 10:23:45.120734' group by 1 order by 2 desc limit 10
TEXT
tenants=$(build/bin/gpuagg bench tenants --rows "$rows" --format json)
python3 - "$tenants" <<'PYTHON'
import json, sys

run = json.loads(sys.argv[1])
print(f"{run['calls_per_second']:,.0f} queries/s on {run['device']}, with every answer checked")
print(
    f"A query matched {run['mean_matched_rows']:,.0f} rows on average, and 99% were answered within",
    f"{run['p99_ms']:,.1f} ms. A launch served {run['requests_per_launch']:,.0f} of them.",
)
PYTHON

sql='select account, count(amount), sum(amount) from ledger group by 1 order by 1'
printf "\n\$ build/bin/gpuagg query '%s' deploy/sample.csv\n" "$sql"
build/bin/gpuagg query "$sql" deploy/sample.csv --format table
echo
echo 'These float8 sums are exact. Added row by row, the cafe has 0.9999999999999999 and the treasury 0.'

printf '\nSumming 16 values a call, for 3 seconds each way...\n'
per_call=$(build/bin/baselines opencl 3)
coalesced=$(build/bin/gpuagg bench tiny --seconds 3 --format json)
python3 - "$per_call" "$coalesced" <<'PYTHON'
import json, sys

per_call, coalesced = map(json.loads, sys.argv[1:])
for name, run in ("per-call OpenCL", per_call), ("gpuagg, coalesced", coalesced):
    print(f"{name:18}{run['calls_per_second']:15,.0f} calls/s on {run['device']}")
ratio = coalesced["calls_per_second"] / per_call["calls_per_second"]
print(f"{ratio:,.0f} times as many, with {coalesced['calls_per_launch']:,.0f} calls a launch")
PYTHON
