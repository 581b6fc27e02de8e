"""A server that takes only small messages, and connections that break."""

import re
import socket
import threading
import unittest
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cli_case import CliCase

# Longer than what is kept of piped input whose types are known.
ROWS = 1_500_000
LONG = "x\n" + "1\n" * ROWS


class Relay:
    """Passes bytes to a server and back, but hangs up once, on the reply that `cuts` picks."""

    def __init__(self, target: str, cuts: Callable[[int], bool]) -> None:
        """`cuts` is told how many bytes the server has been sent."""
        self._target = target
        self._cuts: Callable[[int], bool] | None = cuts
        self._bytes_sent = 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.flag = f"--server=127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                near, far = self.listener.accept()[0], socket.socket(socket.AF_UNIX)
                far.connect(self._target)
                for ends in (near, far, False), (far, near, True):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source: socket.socket, sink: socket.socket, is_reply: bool) -> None:
        with source, suppress(OSError):
            while data := source.recv(1 << 16):
                if not is_reply:
                    self._bytes_sent += len(data)
                elif self._cuts and self._cuts(self._bytes_sent):
                    self._cuts = None
                    break
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Connections(CliCase):
    server_flags = ("--max-message-bytes=64K",)

    def relay(self, cuts: Callable[[int], bool]) -> str:
        relay = Relay(self.environment["GPUAGG_SERVER"].removeprefix("unix:"), cuts)
        self.addCleanup(relay.listener.close)
        return relay.flag

    def count(self, table: str) -> int:
        return int(self.gpuagg("query", f"select count(*) from {table}").output.split()[1])

    def test_messages_suit_the_servers_limit(self) -> None:
        text = "k,x\n" + "".join(f"key{i},{i}\n" for i in range(100_000))
        sql, answer = "select max(k), sum(x) from t", "key99999,4999950000"
        self.gives(self.query(sql, text), answer)
        self.assertEqual(self.gpuagg("load", "t", "t.csv").errors, "")
        self.gives(self.gpuagg("query", sql), answer)
        self.fails(self.query(sql, text + "k" * 70_000 + ",1\n"), "65536")

    def test_a_lost_connection_is_named_if_a_pipe_cannot_be_sent_again(self) -> None:
        self.gpuagg("load", "midway", "-", text="x\n1\n")
        for words in [
            ["load", "midway", "-", "--append"],
            ["query", "select sum(x) from t", "-", "--type=x=int8"],
        ]:
            relay = self.relay(lambda sent: sent > 6 << 20)
            outcome = self.gpuagg(*words, relay, text=LONG + "1\n" * ROWS)
            self.fails(outcome, relay.partition("=")[2])
            self.assertEqual("not changed the table" in outcome.errors, words[0] == "load")
        self.assertEqual(self.count("midway"), 1)

    def test_a_load_whose_reply_is_lost_lands_once(self) -> None:
        self.gpuagg("load", "once", "-", text="x\n1\n")
        append = ["load", "once", "--append"]
        relay = self.relay(lambda sent: sent > 8 * ROWS and self.count("once") > 1)
        outcome = self.gpuagg(*append, "-", relay, text=LONG)
        self.fails(outcome, "may have been stored")
        (put_id,) = re.findall(r"--put-id (\w+)", outcome.errors)
        self.assertEqual(self.gpuagg(*append, "-", "--put-id", put_id, text=LONG).status, 0)
        self.assertEqual(self.count("once"), 1 + ROWS)

        Path("more.csv").write_text(LONG)
        relay = self.relay(lambda sent: sent > 8 * ROWS and self.count("once") > 1 + ROWS)
        self.assertEqual(self.gpuagg(*append, "more.csv", relay).errors, "")
        self.assertEqual(self.count("once"), 1 + 2 * ROWS)


if __name__ == "__main__":
    unittest.main()
