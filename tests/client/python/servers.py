"""Real servers, and a relay that breaks connections to them."""

import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[3]
BIN = Path(os.environ["GPUAGG_BUILD"]).resolve() / "bin"


class Server:
    def __init__(self, address, *flags):
        self.address = address
        self._flags = flags
        self.start()

    def start(self):
        command = [BIN / "gpuagg-server", "--small", "--devices=cpu", f"--listen={self.address}"]
        self.process = subprocess.Popen([*command, *self._flags], stderr=subprocess.PIPE, text=True)
        log = ""
        for line in self.process.stderr:
            log += line
            if line.startswith("listening on "):
                self.address = line.split()[2]
                return
        raise RuntimeError(f"the server did not start: {log}")

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stderr.close()


class Relay:
    """Passes bytes to a server and back. It hangs up on a reply if `should_cut()` says so."""

    def __init__(self, server):
        host, _, port = server.address.rpartition(":")
        self._target = host, int(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.should_cut = lambda: False
        self.cuts = 0
        self.bytes_to_server = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(self._target)
                for ends in ((near, far, False), (far, near, True)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink, is_reply):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 20):
                if not is_reply:
                    self.bytes_to_server += len(data)
                elif self.should_cut():
                    self.cuts += 1
                    break
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()


def wait_until(condition):
    """The limit only turns a hang into a failure."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def rows(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))
