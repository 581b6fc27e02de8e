"""A gpuagg-server of this process's own."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress

from gpuagg._control import Control
from gpuagg._errors import UnavailableError

_PROGRAM = "gpuagg-server"
_POLL_SECONDS = 0.005
# Kills the server and removes its folder when its own input ends. That happens when this process
# ends, even by SIGKILL, and whichever thread started the server.
_WATCHDOG = 'trap "" HUP INT TERM; read -r _; kill -KILL "$1"; rm -rf -- "$2"'


def _find_program() -> str:
    program = shutil.which(_PROGRAM) or shutil.which(_PROGRAM, path=os.path.dirname(sys.executable))
    if program is None:
        error = UnavailableError(
            f"no server is named, and there is no {_PROGRAM} on PATH to start; install it, give "
            "an address, or set GPUAGG_SERVER"
        )
        error.is_transient = False
        raise error
    return program


def _make_folder() -> str:
    """Makes the socket's folder. Its path must be short and plain, as gRPC reads it as a URI."""
    root = tempfile.gettempdir()
    suits = re.fullmatch(r"/[\w.-][\w./-]{0,68}", root, re.ASCII)
    return tempfile.mkdtemp(prefix="gpuagg-", dir=root if suits else "/tmp")


class PrivateServer:
    """A server that listens on a Unix socket, in a folder that only this user can enter."""

    def __init__(self, flags: Sequence[str], control: Control) -> None:
        program = _find_program()
        self._processes: list[subprocess.Popen[bytes]] = []
        self._folder = _make_folder()
        self._socket_path = os.path.join(self._folder, "socket")
        self._log_path = os.path.join(self._folder, "log")
        self.address = f"unix:{self._socket_path}"
        try:
            self._start([program, "--listen", self.address, "--quiet", *flags])
            # Only the caller's timeout limits this, since the first start compiles the kernels.
            while not self._is_listening():
                if error := self.exit_error(_POLL_SECONDS):
                    raise error
                control.check()
        except BaseException:
            self.stop()
            raise

    def _start(self, command: list[str]) -> None:
        # The GPUAGG_* variables are meant for the user's own server.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("GPUAGG_")}
        # Sessions of their own keep the terminal's Ctrl-C from them.
        with open(self._log_path, "wb") as log:
            server = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,
            )
        self._processes.append(server)
        watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "sh", str(server.pid), self._folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        self._processes.append(watchdog)

    def _is_listening(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(self._socket_path) == 0

    def exit_error(self, wait_seconds: float) -> UnavailableError | None:
        """How the server ended and what it wrote, if it has ended or soon does."""
        server, watchdog = self._processes
        deadline = time.monotonic() + wait_seconds
        while (status := server.poll()) is None:
            if time.monotonic() >= deadline:
                return None
            time.sleep(_POLL_SECONDS)
        # The server's process id may be reused, so the watchdog must not kill it later.
        watchdog.kill()
        ending = (
            f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"
        )
        with suppress(OSError), open(self._log_path, errors="replace") as log:
            ending += f":\n{log.read()}".rstrip().removesuffix(":")
        error = UnavailableError(f"{_PROGRAM} {ending}")
        error.is_transient = False
        return error

    def disown(self) -> None:
        """Closes the watchdog's input in the child of a fork, which would keep the server alive."""
        if pipe := self._processes[-1].stdin:
            pipe.close()

    def stop(self) -> None:
        # The server has no other client and nothing to save, so it is simply killed.
        for process in reversed(self._processes):
            process.kill()
            process.communicate()
        shutil.rmtree(self._folder, ignore_errors=True)
