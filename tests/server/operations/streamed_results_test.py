"""Results that leave while they are computed, as a client without a library sees them."""

import struct
import unittest
from collections.abc import Iterator
from typing import Any

import grpc

from programs import SERVICE, connect, message
from streams import FIELD, SUM, Stream, StreamCase, await_counters, batch, status, sum_in

ROWS = 1_000_000
# 64 MB, which is more than the connection's buffers take.
WIDE = f"select {', '.join(f'x + {i}' for i in range(8))} from t"
MAX_RESULT_BYTES = 4 << 20


def replies_of(many: Stream) -> Iterator[Any]:
    return (reply for sent in many.replies for reply in sent.replies)


class StreamedResultsTest(StreamCase):
    def setUp(self) -> None:
        server = self.serve(f"--max-result-bytes={MAX_RESULT_BYTES}")
        self.channel = self.enterContext(connect(server.address))
        header = {"table": "t", "mode": "PUT_MODE_CREATE", "schema": [FIELD]}
        put = message("PutTableRequest")(header=header, batch=batch(*range(ROWS)), commit=True)
        self.channel.stream_unary(SERVICE + "PutTable")(iter([put.SerializeToString()]))

    def ask(self, sql: str, **fields: object) -> Stream:
        many = self.many(self.channel)
        many.send(requests=[{"id": 1, "sql": sql, "stream_result": True, **fields}])
        return many

    def test_only_a_request_that_asks_for_it_may_pass_the_limit(self) -> None:
        many = self.ask(WIDE, stream_result=False)
        self.assertIn("max_result_bytes", next(replies_of(many)).error.message)

        many = self.ask(WIDE)
        many.close()
        *parts, last = replies_of(many)
        self.assertTrue(all(part.more for part in parts))
        self.assertFalse(last.more or last.HasField("error"))
        self.assertGreater(last.execution.launches, 0)
        values = b"".join(part.result.columns[7].values for part in [*parts, last])
        self.assertTrue(values == struct.pack(f"<{ROWS}q", *range(7, ROWS + 7)))

    def test_buffers_are_aligned_within_their_message(self) -> None:
        request = {"id": 1, "sql": "select x + 1000000 as odd from t", "stream_result": True}
        encoded = message("AggregateManyRequest")(requests=[request]).SerializeToString()
        sent = next(self.channel.stream_stream(SERVICE + "AggregateMany")(iter([encoded])))
        (reply,) = message("AggregateManyReply").FromString(sent).replies
        self.assertEqual(sent.index(reply.result.columns[0].values) % 16, 0)

    def test_an_error_follows_the_parts_before_it(self) -> None:
        many = self.ask(f"select x, 1 / (x - {ROWS - 1}) from t")
        many.close()
        *parts, last = replies_of(many)
        self.assertGreater(len(parts), 0)
        self.assertEqual(last.error.sql_state, "22012")

    def test_a_client_that_does_not_read_holds_up_the_scan_and_can_cancel_it(self) -> None:
        many = self.ask(WIDE)
        await_counters(self.channel, lambda now: now.working_bytes >= MAX_RESULT_BYTES)
        self.assertLess(status(self.channel).counters.working_bytes, 8 * 8 * ROWS // 2)
        many.send(cancel_ids=[1], requests=[{"id": 2, "sql": SUM, "batch": batch(3, 4)}])
        await_counters(self.channel, lambda now: now.requests == 2)
        many.close()
        last = {reply.id: reply for reply in replies_of(many)}
        self.assertEqual(last[1].error.code, grpc.StatusCode.CANCELLED.value[0])
        self.assertEqual(sum_in(last[2]), 7)
        await_counters(self.channel, lambda now: now.working_bytes == 0)

    def test_a_client_that_goes_frees_its_parts(self) -> None:
        many = self.ask(WIDE)
        self.assertTrue(next(replies_of(many)).more)
        many.replies.cancel()
        await_counters(self.channel, lambda now: now.failed_requests == 1 and not now.working_bytes)


if __name__ == "__main__":
    unittest.main()
