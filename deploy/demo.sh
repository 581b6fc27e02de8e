#!/usr/bin/env bash
# Installs what is missing, builds gpuagg, answers a query and compares coalesced calls with
# per-call OpenCL. Uses a GPU if OpenCL finds one, and otherwise the CPU through PoCL.
set -euo pipefail
cd "$(dirname "$0")/.."
source deploy/common.sh

install_for_building
build gpuagg gpuagg-server baselines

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
