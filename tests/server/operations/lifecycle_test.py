"""Taking an address, and stopping."""

import itertools
import os
import signal
import socket
import time
import unittest
from pathlib import Path

from programs import SERVER, SERVING, connect, gpuagg, health, run
from streams import SUM, UNAVAILABLE, StreamCase, await_not_serving, await_requests, batch, sum_in

# So long that CTest's time limit ends a server that waits it out.
PATIENT = "--shutdown-seconds=100000"


class LifecycleTest(StreamCase):
    def test_answers_what_was_accepted_and_nothing_more(self) -> None:
        server = self.serve(PATIENT)
        channel = self.enterContext(connect(server.address))
        self.assertEqual(health(channel), SERVING)
        idle, late, slow = self.many(channel), self.many(channel), self.many(channel)
        for stream in (idle, late):
            stream.send(requests=[{"id": 1, "sql": SUM, "batch": batch(5)}])
            self.assertEqual(sum_in(next(stream.replies).replies[0]), 5)
        # More than flow control lets through to a client that is not reading.
        rows = 2_000_000
        slow.send(requests=[{"id": 1, "sql": "select x from t", "batch": batch(7, times=rows)}])
        scan = self.scan(channel)
        await_requests(channel, 4)

        server.process.terminate()
        await_not_serving(channel)
        self.fails(gpuagg("tables", f"--server={server.address}"), "shutting down")
        self.assertEqual(self.code_of(lambda: next(self.many(channel).replies)), UNAVAILABLE)
        late.send(requests=[{"id": 2, "sql": SUM, "batch": batch(5)}])
        self.assertEqual(self.code_of(lambda: next(late.replies)), UNAVAILABLE)

        scan.send(batch=batch(39))
        scan.close()
        self.assertEqual([*map(sum_in, scan.replies)], [42])
        # Longer than the server lingers once it thinks that all is answered.
        time.sleep(0.5)
        received = 0
        for part in itertools.chain.from_iterable(sent.replies for sent in slow.replies):
            received += part.result.row_count
            if received == rows:
                break
        self.assertEqual(received, rows)
        self.assertEqual(server.wait(), 0)
        self.assertEqual(self.code_of(lambda: next(idle.replies)), UNAVAILABLE)

    def test_an_answer_can_be_read_after_the_server_has_gone(self) -> None:
        server = self.serve(PATIENT)
        channel = self.enterContext(connect(server.address))
        stream = self.many(channel)
        stream.send(requests=[{"id": 1, "sql": SUM, "batch": batch(40, 2)}])
        await_requests(channel, 1)
        server.process.send_signal(signal.SIGINT)
        self.assertEqual(server.wait(), 0)
        self.assertEqual(sum_in(next(stream.replies).replies[0]), 42)

    def test_gives_up_at_the_deadline(self) -> None:
        server = self.serve("--shutdown-seconds=0.1")
        channel = self.enterContext(connect(server.address))
        scan, unread = self.scan(channel), self.many(channel)
        unread.send(requests=[{"sql": "select x from t", "batch": batch(7, times=2_000_000)}])
        await_requests(channel, 2)
        self.assertEqual(server.stop(), 0)
        self.assertIn("still unanswered", server.log)
        self.assertEqual(self.code_of(lambda: next(scan.replies)), UNAVAILABLE)

    def test_a_port_in_use(self) -> None:
        port = self.enterContext(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        for host in ("127.0.0.1", "localhost", "0.0.0.0"):
            self.fails(run(*SERVER, f"--listen={host}:{port}", "--insecure"), "it is in use")

    def test_a_socket_in_use(self) -> None:
        first = self.serve("--listen=unix:socket")
        for address in ("unix:socket", f"unix://{Path.cwd()}/socket"):
            self.fails(run(*SERVER, f"--listen={address}"), "it is in use")
        self.succeeds(gpuagg("tables", "--server=unix:socket"))
        first.kill()
        self.assertTrue(Path("socket").is_socket())
        self.serve("--listen=unix:socket")
        self.succeeds(gpuagg("tables", "--server=unix:socket"))

    def test_a_socket_is_its_users_alone_whatever_the_umask(self) -> None:
        self.addCleanup(os.umask, os.umask(0))
        for flags, mode in [([], 0o600), (["--socket-mode=660"], 0o660)]:
            self.serve(f"--listen=unix:{mode}", *flags)
            self.assertEqual(Path(str(mode)).stat().st_mode & 0o777, mode)
        self.fails(run(*SERVER, "--socket-mode=rw"), "--socket-mode", 2)

    def test_bad_addresses(self) -> None:
        Path("notes").write_text("kept")
        for address, cause in {
            "127.0.0.1": "write HOST:PORT",
            "127.0.0.1:": "0 to 65535",
            "127.0.0.1:65536": "0 to 65535",
            "::1:0": "in brackets",
            "unix:": "1 to 107 bytes",
            "unix:" + "x" * 108: "1 to 107 bytes",
            "unix:s%6fcket": "cannot hold %",
            "unix:notes": "not a socket",
        }.items():
            self.fails(run(*SERVER, f"--listen={address}", "--insecure"), cause)
        self.assertEqual(Path("notes").read_text(), "kept")


if __name__ == "__main__":
    unittest.main()
