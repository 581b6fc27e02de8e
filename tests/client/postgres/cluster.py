"""A private PostgreSQL with gpuagg_fdw, and gpuagg servers, on sockets in a temporary folder."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psycopg2

BINARIES = Path(os.environ.get("POSTGRES_BIN", "/usr/lib/postgresql/15/bin"))
BUILD = Path(os.environ.get("GPUAGG_BUILD", "build")).resolve()
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith(("GPUAGG_", "PG"))}


class Server:
    def __init__(self, address: str, flags: tuple[str, ...]) -> None:
        self.address = address
        # For the next start.
        self.environment = ENVIRONMENT
        self._command = [str(BUILD / "bin/gpuagg-server"), "--listen", address, *flags]
        self.start()

    def start(self) -> None:
        # PostgreSQL may be another user, and needs to write to the socket.
        self.process = subprocess.Popen(
            self._command, stderr=subprocess.PIPE, text=True, env=self.environment, umask=0
        )
        log = ""
        for line in self.process.stderr or ():
            log += line
            if line.startswith("listening on "):
                self.address = line.split()[2]
                if self.address.startswith("unix:"):
                    os.chmod(self.address.removeprefix("unix:"), 0o666)
                return
        raise RuntimeError(f"the server did not start: {log}")

    def kill(self) -> None:
        if self.process.returncode is None:
            self.process.kill()
            self.process.communicate()


class Cluster:
    def __init__(
        self, folder: Path, stack: contextlib.ExitStack, restart: Callable[[], None]
    ) -> None:
        self.folder = folder
        self.restart = restart
        self.environment = ENVIRONMENT | {"PGHOST": str(folder), "PGUSER": "test"}
        self._stack = stack
        self._server_count = 0

    def serve(self, *flags: str, address: str = "") -> Server:
        self._server_count += 1
        address = address or f"unix:{self.folder}/gpuagg{self._server_count}"
        server = Server(address, flags)
        self._stack.callback(server.kill)
        return server

    def connect(self, database: str = "postgres") -> Any:
        """Gives a cursor that commits each statement."""
        connection = psycopg2.connect(
            host=str(self.folder), port=5432, user="test", dbname=database, client_encoding="UTF8"
        )
        connection.autocommit = True
        self._stack.callback(connection.close)
        return connection.cursor()

    def run(self, program: str, *args: str, text: str = "") -> str:
        """Runs one of PostgreSQL's clients on this input, and gives its output."""
        command = [str(BINARIES / program), *args]
        return subprocess.check_output(command, env=self.environment, input=text, text=True)


@contextlib.contextmanager
def start_cluster(
    *settings: str, primary: Cluster | None = None, is_standby: bool = True
) -> Iterator[Cluster]:
    """With a primary, it starts from a backup of that. Fails at the end if a backend crashed."""
    # PostgreSQL refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="gpuagg-fdw-") as name:
        folder = Path(name)
        if user:
            shutil.chown(folder, user)

        def run(program: str, *args: str) -> None:
            command = [str(BINARIES / program), f"--pgdata={folder}/data", *args]
            subprocess.run(
                command, check=True, user=user, cwd=name, env=ENVIRONMENT, stdout=subprocess.DEVNULL
            )

        install = ["cmake", "--install", str(BUILD), "--component", "postgres"]
        install += ["--prefix", f"{folder}/extension"]
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL, umask=0o022)
        if primary:
            source = f"--host={primary.folder}", "--username=test"
            recovery = ["--write-recovery-conf"] if is_standby else []
            run("pg_basebackup", *source, *recovery, "--checkpoint=fast", "-N")
        else:
            run("initdb", "--locale=C", "--encoding=UTF8", "--username=test", "--auth=trust", "-N")
        settings += (f"extension_destdir={folder}/extension", "listen_addresses=")
        settings += ("timezone=UTC", "fsync=off")
        options = " ".join(f"-c {setting}" for setting in settings)
        run("pg_ctl", "start", f"--log={folder}/log", f"--options=-k {folder} {options}")
        try:
            with contextlib.ExitStack() as stack:
                yield Cluster(
                    folder, stack, lambda: run("pg_ctl", "restart", f"--log={folder}/log")
                )
        finally:
            run("pg_ctl", "stop", "--mode=fast")
            log = (folder / "log").read_text(errors="replace")
            if crash := re.search(r".*(terminated by signal|abnormal).*\n.*", log):
                raise RuntimeError(f"PostgreSQL crashed: {crash[0]}")
