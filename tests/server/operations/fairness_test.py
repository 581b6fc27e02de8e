"""Clients that take all they can, beside one that wants a little.

A starved request would wait for hours, so CTest's time limit is the judge.
"""

import time
import unittest
from queue import SimpleQueue
from typing import Any

import grpc

from programs import SERVICE, connect, message
from streams import (
    FIELD,
    SUM,
    UNAVAILABLE,
    Stream,
    StreamCase,
    await_counters,
    await_requests,
    batch,
    error_of,
    status,
    sum_in,
)

ROWS = 1_000_000
# Hours of work, in a few bytes.
ENDLESS = {"sql": "select count(distinct x) from t", "calls": {"count": 4_000_000}}
LIST_SERVICES = b"\x3a\x01*"
ALL_ROWS = {"sql": "select x, x, x, x from t"}


class FairnessTest(StreamCase):
    def start(self, *flags: str) -> None:
        self.address = self.serve(*flags).address
        self.channel = self.connect()
        put = Stream(self, self.channel, "PutTable", "Table")
        header = {"table": "t", "mode": "PUT_MODE_CREATE", "schema": [FIELD]}
        put.send(header=header, batch=batch(*range(1000), times=ROWS // 1000), commit=True)
        put.close()
        self.assertEqual([table.row_count for table in put.replies], [ROWS])

    def connect(self) -> Any:
        return self.enterContext(connect(self.address))

    def expect_answers(self) -> None:
        """To a small request, a shared scan, a grouping and a unary call."""
        stream = self.many(self.channel)
        for request, answer in [
            ({"sql": SUM, "batch": batch(4, 5)}, 9),
            ({"sql": SUM}, 499_500_000),
            ({"sql": "select count(distinct x) from t"}, 1000),
        ]:
            stream.send(requests=[request])
            self.assertEqual(sum_in(next(stream.replies).replies[0]), answer)
        stream.close()
        request = message("AggregateRequest")(sql=SUM, batch=batch(7)).SerializeToString()
        reply = self.channel.unary_unary(SERVICE + "Aggregate")(request)
        self.assertEqual(sum_in(message("AggregateReply").FromString(reply)), 7)

    def await_nothing_held(self) -> None:
        await_counters(self.channel, lambda now: now.queued_bytes + now.working_bytes == 0)

    def test_a_greedy_client_fills_the_queue_with_endless_work(self) -> None:
        self.start("--max-queued-bytes=16M")
        greedy = self.connect()
        streams = [self.many(greedy) for _ in range(9)]
        for stream in streams * 3:
            stream.send(requests=[ENDLESS] * 1000)
        await_requests(self.channel, 6000)
        self.expect_answers()
        self.assertLessEqual(status(self.channel).counters.queued_bytes, 16 << 20)
        greedy.close()
        self.await_nothing_held()

    def test_a_greedy_client_sends_endless_small_work(self) -> None:
        self.start()
        greedy = self.connect()
        stream = self.many(greedy)
        sql = "select var_pop(x::float8 * x), corr(x, x / 3) from t"
        calls = {"row_starts": [0], "row_counts": [60_000]}
        stream.send(requests=[{"sql": sql, "calls": calls}] * 60_000)
        next(stream.replies)
        self.expect_answers()
        self.assertGreater(status(self.channel).counters.queued_bytes, 0)
        greedy.close()
        self.await_nothing_held()

    def test_a_cheap_request_has_a_launch_apart_from_the_costly_ones_of_its_message(self) -> None:
        self.start()
        stream = self.many(self.channel)
        sql = "select var_pop(x::float8 * x), corr(x, x / 3) from t"
        costly = {"sql": sql, "calls": {"row_starts": [0], "row_counts": [60_000]}}
        cheap = {"sql": sql, "calls": {"row_starts": [0], "row_counts": [100]}}
        requests = [costly] * 10 + [cheap] + [costly] * 10
        stream.send(requests=[{**request, "id": id} for id, request in enumerate(requests)])
        stream.close()
        replies = {reply.id: reply for sent in stream.replies for reply in sent.replies}
        self.assertEqual([replies[id].result.row_count for id in range(21)], [1] * 21)
        self.assertEqual(replies[10].execution.requests_in_launch, 1)

    def test_a_cheap_request_that_needs_a_worker_passes_its_streams_endless_ones(self) -> None:
        self.start()
        stream = self.many(self.channel)
        stream.send(requests=[ENDLESS] * 300)
        stream.send(requests=[{"id": 1, "sql": f"explain analyze {SUM}", "batch": batch(1)}])
        (reply,) = next(stream.replies).replies
        self.assertEqual((reply.id, reply.error.code), (1, 0))

    def test_a_small_answer_is_sent_between_the_parts_of_a_large_one(self) -> None:
        self.start()
        stream = self.many(self.connect())
        stream.send(requests=[{"id": 1, "sql": f"select {', '.join('x' * 8)} from t"}])
        next(stream.replies)
        # The rest is more than the connection holds, so the server waits for it to be read.
        launches = status(self.channel).counters.launches
        stream.send(requests=[{"id": 2, "sql": SUM, "batch": batch(4, 5)}])
        await_counters(self.channel, lambda now: now.launches > launches)
        stream.close()
        last = [r.id for sent in stream.replies for r in sent.replies if not r.more]
        self.assertEqual(last, [2, 1])

    def test_requests_that_wait_their_turn_can_time_out_and_be_cancelled(self) -> None:
        self.start()
        stream = self.many(self.connect())
        stream.send(requests=[ENDLESS] * 300)
        stream.send(requests=[{**ENDLESS, "id": 1, "timeout_milliseconds": 100}])
        stream.send(requests=[{**ENDLESS, "id": 2}])
        (reply,) = next(stream.replies).replies
        self.assertEqual((reply.id, reply.error.code), (1, 4))
        stream.send(cancel_ids=[2])
        (reply,) = next(stream.replies).replies
        self.assertEqual((reply.id, reply.error.code), (2, 1))
        stream.send(cancel_ids=[0])
        stream.close()
        self.assertEqual([r.error.code for sent in stream.replies for r in sent.replies], [1] * 300)

    def test_a_client_that_never_reads_holds_few_results(self) -> None:
        self.start("--stall-seconds=100000")
        unread = self.connect()
        self.many(unread).send(requests=[ALL_ROWS] * 10_000)
        result_bytes = 4 * 8 * ROWS
        await_counters(self.channel, lambda now: now.working_bytes > 7 * result_bytes)
        self.expect_answers()
        # Long enough for more to have been made, were any started.
        time.sleep(1)
        await_counters(self.channel, lambda now: now.working_bytes < 9 * result_bytes)
        unread.close()
        self.await_nothing_held()

    def test_a_client_that_never_reads_is_dropped_in_the_end(self) -> None:
        self.start("--stall-seconds=0.5")
        unread = self.many(self.connect())
        unread.send(requests=[ALL_ROWS] * 100)
        await_requests(self.channel, 100)
        self.await_nothing_held()
        self.assertEqual(self.code_of(lambda: [*unread.replies]), UNAVAILABLE)

    def test_clients_that_never_read_are_dropped_when_others_need_their_room(self) -> None:
        self.start("--stall-seconds=100000", "--max-queued-bytes=8M")
        for _ in range(4):
            self.many(self.connect()).send(requests=[ALL_ROWS] * 800)
        await_requests(self.channel, 3200)
        stream = self.many(self.channel)
        stream.send(requests=[{"sql": SUM, "batch": batch(1, times=ROWS)}])
        self.assertEqual(sum_in(next(stream.replies).replies[0]), ROWS)

    def test_silent_scans_give_way_only_when_others_need_their_places(self) -> None:
        self.start("--max-streams=3", "--stall-seconds=0.2")
        patient = self.scan(self.channel)
        time.sleep(1)
        patient.close()
        self.assertEqual([*map(sum_in, patient.replies)], [3])

        silent = [self.scan(self.channel) for _ in range(3)]
        while not any(scan.replies.done() for scan in silent):
            time.sleep(0.01)
        ended = next(scan.replies for scan in silent if scan.replies.done())
        self.assertIn("has sent nothing", ended.details())

    def test_a_stream_that_waits_for_the_queue_can_be_cancelled(self) -> None:
        self.start("--max-queued-bytes=1M")
        self.many(self.channel).send(requests=[ENDLESS] * 600)
        await_requests(self.channel, 600)
        waiting = self.many(self.channel)
        waiting.send(requests=[{"sql": SUM, "batch": batch(1, times=100_000)}])
        await_counters(self.channel, lambda now: now.streams == 3)
        time.sleep(0.2)
        waiting.replies.cancel()
        await_counters(self.channel, lambda now: now.streams == 2)

    def test_only_so_many_bytes_of_messages_wait_for_the_queue(self) -> None:
        # A quarter of the working memory holds two of these messages.
        self.start("--max-queued-bytes=1M", "--max-working-bytes=64M")
        greedy = self.many(self.channel)
        greedy.send(requests=[ENDLESS] * 600)
        await_requests(self.channel, 600)
        rows = batch(1, times=ROWS)
        streams = []
        for number in range(3):
            many, scan = self.many(self.channel), self.scan(self.channel)
            many.send(requests=[{"sql": SUM, "batch": rows}])
            scan.send(batch=rows)
            put = Stream(self, self.channel, "PutTable", "Table")
            header = {"table": f"u{number}", "mode": "PUT_MODE_CREATE", "schema": [FIELD]}
            put.send(header=header, batch=rows, commit=True)
            streams += [many, scan, put]
        for stream in streams:
            stream.close()
        while len(refused := [s.replies for s in streams if s.replies.done()]) < 7:
            time.sleep(0.01)
        for call in refused:
            self.assertIn("may wait for it", call.details())
            self.assertTrue(error_of(call).is_transient)
        greedy.replies.cancel()
        waited = [s.replies for s in streams if s.replies not in refused]
        self.assertEqual([len([*replies]) for replies in waited], [1, 1])

    def test_many_casts_to_text_stop_at_their_timeout(self) -> None:
        self.start()
        casts = ", ".join(f"max((x + {i})::text)" for i in range(1000))
        stream = self.many(self.channel)
        stream.send(requests=[{"sql": f"select {casts} from t", "timeout_milliseconds": 500}])
        self.assertEqual(next(stream.replies).replies[0].error.code, 4)

    def test_only_the_latest_reflection_streams_stay(self) -> None:
        self.start()
        call = self.channel.stream_stream(
            "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
        )
        outboxes: list[SimpleQueue[bytes | None]] = [SimpleQueue() for _ in range(17)]
        streams = []
        for outbox in outboxes:
            self.addCleanup(outbox.put, None)
            streams.append(call(iter(outbox.get, None)))
            outbox.put(LIST_SERVICES)
            self.assertIn(b"gpuagg.v1.Aggregator", next(streams[-1]))
        self.assertEqual(self.code_of(lambda: next(streams[0])), UNAVAILABLE)
        outboxes[1].put(LIST_SERVICES)
        self.assertIn(b"gpuagg.v1.Aggregator", next(streams[1]))

    def test_idle_streams_give_way_and_busy_ones_do_not(self) -> None:
        self.start("--max-streams=4", "--stall-seconds=100")
        hoarder = self.connect()
        idle, scans = self.many(hoarder), [self.scan(hoarder) for _ in range(2)]
        idle.send(requests=[{"sql": SUM, "batch": batch(1)}])
        next(idle.replies)
        await_counters(self.channel, lambda now: now.streams == 4)
        busy: list[Stream] = []
        # The last question may have held its place a moment longer.
        while not busy or self.code_of(lambda: next(busy[-1].replies)) != grpc.StatusCode.OK:
            busy.append(self.many(self.channel))
            busy[-1].send(requests=[ENDLESS, {"sql": SUM, "batch": batch(1)}])

        with self.assertRaises(grpc.RpcError) as caught:
            status(self.channel)
        self.assertIn("4 calls under way", caught.exception.details())
        self.assertTrue(error_of(caught.exception).is_transient)
        while self.code_of(lambda: status(self.channel)) != grpc.StatusCode.OK:
            time.sleep(0.05)
        self.assertEqual(self.code_of(lambda: next(idle.replies)), UNAVAILABLE)
        for scan in scans:
            scan.close()
            self.assertEqual([*map(sum_in, scan.replies)], [3])


if __name__ == "__main__":
    unittest.main()
