"""A private PostgreSQL, reachable only through a Unix socket in a temporary folder."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psycopg2
import psycopg2.extensions

BINARIES = Path(os.environ.get("POSTGRES_BIN", "/usr/lib/postgresql/15/bin"))
SETTINGS = ["listen_addresses=", "timezone=UTC", "fsync=off", "jit=off", "log_min_messages=fatal"]


@contextlib.contextmanager
def start_postgres() -> Iterator[psycopg2.extensions.connection]:
    # PostgreSQL refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="gpuagg-postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        data = f"--pgdata={folder}/data"

        def run(program: str, *args: str) -> None:
            command = [str(BINARIES / program), data, *args]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        run("initdb", "--locale=C", "--encoding=UTF8", "--username=test", "--auth=trust", "-N")
        options = " ".join(f"-c {setting}" for setting in SETTINGS)
        run("pg_ctl", "start", f"--log={folder}/log", f"--options=-k {folder} -p 5432 {options}")
        try:
            connection = psycopg2.connect(host=folder, port=5432, user="test", dbname="postgres")
            with contextlib.closing(connection):
                connection.autocommit = True
                yield connection
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
