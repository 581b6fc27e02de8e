#!/usr/bin/python3
"""Runs sql/*.sql with pg_regress, and compares their output with expected/*.out."""

import subprocess
import sys
from pathlib import Path

from cluster import BINARIES, BUILD, start_cluster

HERE = Path(__file__).resolve().parent


def main() -> int:
    output = BUILD / "tests/client/postgres"
    names = ["setup", *sorted({path.stem for path in HERE.glob("sql/*.sql")} - {"setup"})]
    with start_cluster("jit=off") as cluster:
        command = [
            f"{BINARIES.parent}/lib/pgxs/src/test/regress/pg_regress",
            f"--bindir={BINARIES}",
        ]
        command += [f"--inputdir={HERE}", f"--outputdir={output}", *names]
        environment = cluster.environment | {"GPUAGG_SERVER": cluster.serve("--small").address}
        status = subprocess.run(command, env=environment, check=False).returncode
    if status == 1:
        print((output / "regression.diffs").read_text())
    return status


if __name__ == "__main__":
    sys.exit(main())
