"""What a request holds is counted, and memory that the system refuses fails only that request."""

import mmap
import os
import re
import resource
import struct
import time
import unittest
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import grpc

from serving import ServingCase, failure_as_reply, texts
from streams import SUM, batch, status, sum_in

MIB = 1 << 20
EXHAUSTED = 8
# As in failing_allocator.c.
NOTHING, MEMORY, THREADS = range(3)
ALWAYS = 1 << 60


def nested_nullif(depth: int, seed: int) -> str:
    """Its plan doubles with each level."""
    return "nullif(" * depth + "x" + "".join(f", {seed + level})" for level in range(depth))


class MemoryCase(ServingCase):
    def memory(self, field: str) -> int:
        report = Path(f"/proc/{self.server.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+) kB", report)[0]) << 10

    @contextmanager
    def growing_at_most(self, most: int) -> Iterator[None]:
        Path(f"/proc/{self.server.process.pid}/clear_refs").write_text("5")  # resets the peak
        before = self.memory("VmRSS")
        yield
        self.assertLess(self.memory("VmHWM") - before, most)

    def expect_refusal(self, reply: Any, cause: str) -> None:
        self.assertEqual(reply.error.code, EXHAUSTED, reply.error)
        self.assertIn(cause, reply.error.message)


class CountingTest(MemoryCase):
    def test_the_plan_cache_charges_what_plans_hold(self) -> None:
        self.start()
        with self.growing_at_most(128 * MIB):
            for seed in range(10, 90):
                sql = f"select sum({nested_nullif(13, seed)}) from t"
                self.assertEqual(sum_in(self.ask_unary(sql=sql, batch=batch(1, seed))), 1)

    def test_plans_that_are_being_made_are_charged(self) -> None:
        self.start("--max-working-bytes=4M")
        for sql in [
            f"select sum({nested_nullif(14, 10)}) from t",
            f"select sum(x) from t where x in ({','.join('1' * 100_000)})",
        ]:
            for ask in (self.ask_unary, self.ask_stream, self.ask_scan):
                self.expect_refusal(ask(sql=sql, batch=batch(1)), "max_working_bytes")
        self.expect_sound_server()

    def test_plans_that_are_in_use_are_charged(self) -> None:
        self.start("--max-working-bytes=64M")
        stream = self.many(self.channel)
        endless = {"id": 1, "batch": batch(1, times=100), "calls": {"count": 4_000_000}}
        sqls = [f"select sum({nested_nullif(13, seed)}) from t" for seed in range(10, 110)]
        with self.growing_at_most(192 * MIB):
            stream.send(requests=[{**endless, "sql": sql} for sql in sqls])
            stream.send(cancel_ids=[1])
            stream.close()
            errors = [reply.error for sent in stream.replies for reply in sent.replies]
        self.assertEqual(len(errors), len(sqls))
        self.assertEqual(
            {(e.code, e.is_transient) for e in errors}, {(1, False), (EXHAUSTED, True)}
        )
        self.expect_sound_server()

    def test_text_lookups_are_charged(self) -> None:
        self.start("--max-working-bytes=64M")
        self.put("t", texts([f"{i:040}" for i in range(200_000)]))

        def ask(item: str, rows: int) -> Any:
            sql = f"select {', '.join(item.format(i=i) for i in range(100))} from t"
            with self.growing_at_most(128 * MIB):
                return self.ask_stream(sql=sql, calls={"row_counts": [rows]})

        # Whole tables, and sparse ones. One row needs only its own entries.
        for item in ["sum(length(substring(s, {i})))", "max(substring(s, {i}))"]:
            with self.subTest(item):
                for rows in (200_000, 60_000):
                    self.expect_refusal(ask(item, rows), "max_working_bytes")
                self.assertEqual(ask(item, 1).result.row_count, 1)
        error_for_each_entry = "sum(substring(s, 10 + {i} % 2)::bool::int)"
        self.expect_refusal(ask(error_for_each_entry, 200_000), "max_working_bytes")
        fits = "select count(*) from t where s like '%7'"
        self.assertEqual(sum_in(self.ask_stream(sql=fits)), 20_000)
        self.expect_sound_server()

    def test_the_texts_that_an_expression_holds_are_charged(self) -> None:
        self.start("--max-working-bytes=16M")
        rows = texts(["a" * 5_000_000])
        nested = "split_part(upper(s), " * 60 + "s" + ", 1)" * 60
        for sql in [
            f"select count(*) from t where {nested} = 'x'",
            f"select length({nested}) from t group by s",
        ]:
            with self.subTest(sql[:20]), self.growing_at_most(128 * MIB):
                self.expect_refusal(self.ask_unary(sql=sql, batch=rows), "max_working_bytes")
        fits = "select sum(length(split_part(upper(s), 'b', 1))) from t"
        self.assertEqual(sum_in(self.ask_unary(sql=fits, batch=rows)), 5_000_000)
        self.expect_sound_server()

    def test_silent_scans_do_not_keep_their_messages(self) -> None:
        self.start()
        rows = batch(1, times=5_000_000)
        before = self.memory("VmRSS")
        scans = []
        for _ in range(12):
            launches = status(self.channel).counters.launches
            scans.append(self.start_scan(SUM, rows))
            while (now := status(self.channel).counters).launches == launches or now.queued_bytes:
                time.sleep(0.005)
        # Twelve messages are 480 MB, and gRPC and the server each read them into a copy.
        self.assertLess(self.memory("VmRSS") - before, 480 * MIB)
        self.assertEqual([sum_in(self.last_reply(scan)) for scan in scans], [5_000_000] * 12)

    def test_the_dictionary_of_a_batch_is_charged(self) -> None:
        self.start("--max-working-bytes=8M")
        rows = texts([f"{i:x}" for i in range(500_000)])
        for ask in (self.ask_unary, self.ask_stream, self.ask_scan):
            reply = ask(sql="select count(*) from t where s = 'a'", batch=rows)
            self.expect_refusal(reply, "max_working_bytes")
        self.expect_sound_server()


class FailedAllocationTest(MemoryCase):
    def allocator_variables(self) -> dict[str, str]:
        Path("orders").write_bytes(bytes(64))
        with open("orders", "r+b") as file:
            self.orders = mmap.mmap(file.fileno(), 0)
        return {"LD_PRELOAD": os.environ["FAILING_ALLOCATOR"], "FAILURES": "orders"}

    def start_with_allocator(self) -> None:
        self.start(**self.allocator_variables())

    def failing(
        self,
        ask: Callable[[], Any],
        kind: int,
        min_bytes: int = 0,
        passes: int = 0,
        most: int = 1,
        library: str = "",
    ) -> tuple[Any, int]:
        """Returns the reply, and how many allocations failed."""
        self.orders[8:] = struct.pack("3q32s", min_bytes, passes, most, library.encode())
        self.orders[0] = kind
        reply = ask()
        self.orders[0] = NOTHING
        return reply, most - struct.unpack_from("4q", self.orders)[3]

    def put_and_sum(self, rows: dict[str, Any]) -> Any:
        try:
            self.put("u", rows)
        except grpc.RpcError as failure:
            return failure_as_reply(failure)
        return self.ask_unary(sql="select sum(x) from u")

    def requests(self, rows: int) -> dict[str, Callable[[], Any]]:
        numbers, words = batch(*range(rows)), texts([f"word {i}" for i in range(rows)])
        self.put("t", numbers)
        self.put("w", words)
        groups = "select x, (sum(x) + 1)::text from t group by x order by x"
        fresh = (f"select sum({nested_nullif(8, -seed)}) from t" for seed in count(100))
        return {
            "plan": lambda: self.ask_stream(sql=next(fresh), batch=batch(1)),
            "small calls": partial(self.ask_stream, sql=SUM, calls={"row_counts": [1] * rows}),
            "small text call": partial(
                self.ask_stream, sql="select max(s) from w", calls={"row_counts": [9]}
            ),
            "shared scan": partial(self.ask_stream, sql="select count(*) from w where s like '%7'"),
            "groups": partial(self.ask_stream, sql=groups),
            "casts": partial(self.ask_stream, sql="select max(x::text) from t"),
            "unary": partial(self.ask_unary, sql="select max(upper(s)) from t", batch=words),
            "scan": partial(self.ask_scan, sql=groups, batch=numbers),
            "put": partial(self.put_and_sum, numbers),
        }

    def is_refused(self, reply: Any, right: Any) -> bool:
        """The only other outcome allowed is the right answer."""
        self.assertGreater(right.result.row_count, 0, right.error)
        if not reply.HasField("error"):
            self.assertEqual(reply.result, right.result)
            return False
        self.expect_refusal(reply, "out of memory")
        return True

    def test_each_allocation_that_is_too_large_for_the_reserve_fails_in_turn(self) -> None:
        self.start_with_allocator()
        refusals = 0
        for name, ask in self.requests(600_000).items():
            with self.subTest(name):
                right = ask()
                for passes in count():
                    reply, failures = self.failing(ask, MEMORY, 4 * MIB + 1, passes)
                    refusals += self.is_refused(reply, right)
                    if failures == 0:
                        break
                self.expect_sound_server()
        self.assertGreater(refusals, 10)

    def test_every_allocation_fails_from_some_point_on(self) -> None:
        self.start_with_allocator()
        refusals = 0
        for name, ask in self.requests(70_000).items():
            with self.subTest(name):
                right = ask()
                for passes in (0, 30, 100, 200, 400, 1000):
                    reply, _ = self.failing(ask, MEMORY, passes=passes, most=ALWAYS)
                    refusals += self.is_refused(reply, right)
                self.expect_sound_server()
        self.assertGreater(refusals, 10)

    def test_no_thread_starts(self) -> None:
        self.start_with_allocator()
        large = partial(self.ask_stream, sql=SUM, batch=batch(1, times=100_000))
        # The stream's writer, and then its first worker.
        for passes in (0, 1):
            self.expect_refusal(self.failing(large, THREADS, passes=passes)[0], "a thread")
        self.assertEqual(sum_in(large()), 100_000)

        # The helpers of one call are not needed.
        rows = texts([f"{i}" for i in range(100_000)])
        sql = "select count(*) from t where s like '%7'"
        reply, _ = self.failing(partial(self.ask_unary, sql=sql, batch=rows), THREADS, most=ALWAYS)
        self.assertEqual(sum_in(reply), 10_000)
        self.expect_sound_server()

    def test_malloc_fails_within_each_library(self) -> None:
        self.start_with_allocator()
        # Each text has a new shape, so that it is parsed.
        sqls = (f"select round(sqrt(sum(x)::numeric), 6) from t as t{i}" for i in count())

        def ask() -> Any:
            return self.ask_unary(sql=next(sqls), batch=batch(10**10, 3))

        right = ask()
        for library in ("libgmp", "libpg_query", "libgrpc.", "libgrpc++"):
            for passes in (0, 1, 2):
                with self.subTest(library, passes=passes):
                    reply, failures = self.failing(ask, MEMORY, 0, passes, ALWAYS, library)
                    self.assertGreater(failures, 0)
                    self.is_refused(reply, right)
        self.expect_sound_server()

    def test_large_blocks_fail_within_the_parser(self) -> None:
        self.start_with_allocator()
        sql = f"select sum(x) from t where x in ({','.join('1' * 100_000)})"
        ask = partial(self.ask_unary, sql=sql, batch=batch(1))
        reply, failures = self.failing(ask, MEMORY, MIB, most=ALWAYS, library="libpg_query")
        self.assertGreater(failures, 0)
        self.is_refused(reply, ask())
        self.expect_sound_server()

    def test_receive_buffers_fail_within_grpc(self) -> None:
        self.start_with_allocator()
        ask = partial(self.ask_unary, sql=SUM, batch=batch(1, times=7_000_000))
        reply, failures = self.failing(ask, MEMORY, most=ALWAYS, library="libgrpc.")
        self.assertGreater(failures, 0)
        self.assertEqual(sum_in(reply), 7_000_000)
        self.expect_sound_server()

    def test_receive_buffers_are_more_than_the_reserve(self) -> None:
        self.start("--max-message-bytes=1G", **self.allocator_variables())
        ask = partial(self.ask_unary, sql=SUM, batch=batch(1, times=25_000_000))
        reply, _ = self.failing(ask, MEMORY, 64 << 10, most=ALWAYS, library="libgrpc.")
        self.expect_refusal(reply, "out of memory")
        self.expect_sound_server()

    def test_the_address_space_runs_out(self) -> None:
        self.start()
        self.put("t", texts([f"{i:040}" for i in range(200_000)]))
        limit = self.memory("VmSize") + 128 * MIB
        resource.prlimit(self.server.process.pid, resource.RLIMIT_AS, (limit, limit))
        for item in ["sum(length(substring(s, {i})))", "max(substring(s, {i} % 30))"]:
            sql = f"select {', '.join(item.format(i=i) for i in range(1000))} from t"
            self.expect_refusal(self.ask_unary(sql=sql), "out of memory")
            self.expect_sound_server()


if __name__ == "__main__":
    unittest.main()
