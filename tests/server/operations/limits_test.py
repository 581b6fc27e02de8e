"""Each limit, at its value and just past it."""

import unittest
from collections.abc import Callable
from typing import Any

import grpc

from programs import SERVICE, connect, message
from streams import FIELD, SUM, StreamCase, batch, error_of, status, sum_in

EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED
LIMITS = {
    "max_message_bytes": 8 << 20,
    "max_sql_bytes": 2000,
    "max_sql_depth": 20,
    "max_calls": 1000,
    "max_columns": 5,
    "max_group_bytes": 4 << 20,
    "max_result_bytes": 1 << 20,
    "max_working_bytes": 1 << 30,
    "max_queued_bytes": 1 << 28,
    "max_table_bytes": 1 << 20,
    "max_streams": 100,
    "max_connection_streams": 10,
}


def aggregate(channel: Any, **fields: object) -> Any:
    request = message("AggregateRequest")(**fields).SerializeToString()
    reply = channel.unary_unary(SERVICE + "Aggregate")(request)
    return message("AggregateReply").FromString(reply)


def wide(count: int) -> dict[str, object]:
    names = ["x", *(f"c{i}" for i in range(1, count))]
    return {"columns": [{**FIELD, "name": name, "list": {"ints": [1]}} for name in names]}


def nested(depth: int) -> str:
    return "select " + "abs(" * (depth - 2) + "sum(x)" + ")" * (depth - 2) + " from t"


class LimitsTest(StreamCase):
    def refuses(self, channel: Any, limit: int, **fields: object) -> None:
        with self.assertRaises(grpc.RpcError) as caught:
            aggregate(channel, **fields)
        self.assertEqual(caught.exception.code(), EXHAUSTED, caught.exception)
        self.assertIn(str(limit), caught.exception.details())
        self.assertFalse(error_of(caught.exception).is_transient)

    def test_each_can_be_set(self) -> None:
        server = self.serve(*(f"--{k.replace('_', '-')}={v}" for k, v in LIMITS.items()))
        channel = self.enterContext(connect(server.address))
        stated = status(channel).limits
        self.assertEqual({name: getattr(stated, name) for name in LIMITS}, LIMITS)

        one = batch(1)
        grouped = "select x from t group by x"
        cases: list[tuple[str, Callable[[int], dict[str, Any]], int, int]] = [
            ("max_message_bytes", lambda n: {"batch": batch(1, times=n)}, (1 << 20) - 9, 1 << 20),
            ("max_sql_bytes", lambda n: {"sql": SUM.ljust(n)}, 2000, 2001),
            ("max_sql_depth", lambda n: {"sql": nested(n)}, 20, 21),
            ("max_calls", lambda n: {"calls": {"count": n}}, 1000, 1001),
            ("max_columns", lambda n: {"batch": wide(n)}, 5, 6),
            ("max_columns", lambda n: {"sql": f"select {','.join('x' * n)} from t"}, 5, 6),
            (
                "max_group_bytes",
                lambda n: {"sql": grouped, "batch": batch(*range(n))},
                9999,
                10**6,
            ),
            (
                "max_result_bytes",
                lambda n: {"sql": "select x, x from t", "batch": batch(1, times=n)},
                64_000,
                (1 << 16) + 1,
            ),
        ]
        for name, make, most, excess in cases:
            with self.subTest(name):
                request = {"sql": SUM, "batch": one}
                self.assertGreater(aggregate(channel, **request | make(most)).result.row_count, 0)
                self.refuses(channel, LIMITS[name], **request | make(excess))

    def test_a_small_message_cannot_swell(self) -> None:
        server = self.serve("--max-message-bytes=1M", "--max-working-bytes=1M")
        channel = self.enterContext(connect(server.address))
        texts = {"name": "x", "type": "TEXT", "list": {"texts": [""] * 200_000}}
        self.refuses(channel, 4 << 20, sql="select count(x) from t", batch={"columns": [texts]})
        self.refuses(channel, 1600, sql=SUM, batch={"columns": [{}] * 200_000})
        ranges = {"sql": SUM, "batch": batch(1), "calls": {"row_counts": [0] * 200_000}}
        self.refuses(channel, 1 << 20, **ranges)

        many = self.many(channel)
        many.send(requests=[{**ranges, "id": 1}, {"id": 2, "sql": SUM, "batch": batch(7)}])
        many.close()
        replies = {reply.id: reply for sent in many.replies for reply in sent.replies}
        self.assertIn("max_working_bytes", replies[1].error.message)
        self.assertEqual(sum_in(replies[2]), 7)

        scan = self.scan(channel)
        scan.send(batch={"columns": [texts]})
        with self.assertRaisesRegex(grpc.RpcError, "parsed message"):
            next(scan.replies)
        fields = message("DescribeRequest")(schema=[{}] * 200_000).SerializeToString()
        with self.assertRaisesRegex(grpc.RpcError, "too many columns"):
            channel.unary_unary(SERVICE + "Describe")(fields)
        header = message("PutTableRequest")(header={"schema": [{}] * 200_000}).SerializeToString()
        with self.assertRaisesRegex(grpc.RpcError, "parsed message"):
            channel.unary_unary(SERVICE + "PutTable")(header)
        self.assertEqual(
            self.code_of(lambda: channel.unary_unary(SERVICE + "DropTable")(b"\x0a\x01\xff")),
            grpc.StatusCode.INVALID_ARGUMENT,
        )
        for method in (grpc.Compression.Gzip, grpc.Compression.Deflate):
            with self.assertRaisesRegex(grpc.RpcError, "UNIMPLEMENTED"):
                channel.unary_unary(SERVICE + "Aggregate")(bytes(9 << 20), compression=method)

    def test_every_invalid_call_is_reported(self) -> None:
        channel = self.enterContext(connect(self.serve().address))
        bad = [{"type": "TEXT", "list": {"texts": ["no"] * 500 + ["1"]}}]
        for sql, calls, code, cause in [
            (SUM, {"row_starts": [9] * 500 + [0], "row_counts": [1] * 501}, 11, "past the end"),
            (SUM + " where x > $1", {"parameters": bad}, 3, "parameter $1: invalid input"),
        ]:
            reply = aggregate(channel, sql=sql, batch=batch(7), calls=calls)
            self.assertEqual([failed.call_index for failed in reply.call_errors], [*range(500)])
            for failed in reply.call_errors:
                self.assertEqual(failed.error.code, code)
                self.assertIn(cause, failed.error.message)
            self.assertEqual(reply.call_indexes, [500])

    def test_the_highest_settings_hold(self) -> None:
        server = self.serve("--max-sql-depth=500", "--max-sql-bytes=4M", "--max-columns=16384")
        channel = self.enterContext(connect(server.address))
        self.assertEqual(sum_in(aggregate(channel, sql=nested(500), batch=batch(-3))), 3)
        self.refuses(channel, 500, sql=nested(501), batch=batch(1))
        chain = "select sum(x" + "+1" * 498 + ") from t"
        self.assertEqual(sum_in(aggregate(channel, sql=chain, batch=batch(2))), 500)
        self.refuses(channel, 500, sql="select x" + "+1" * 200_000 + " from t", batch=batch(1))
        reply = aggregate(channel, sql="select max(c16383) from t", batch=wide(16384))
        self.assertEqual(reply.result.columns[0].list.ints, [1])

    def test_a_request_that_could_never_fit_is_not_told_to_retry(self) -> None:
        channel = self.enterContext(connect(self.serve("--max-working-bytes=1M").address))
        self.refuses(channel, 1 << 20, sql="select x from t", batch=batch(1, times=300_000))
        self.assertEqual(status(channel).counters.working_bytes, 0)

    def test_the_errors_of_many_calls_come_in_parts(self) -> None:
        stream = self.many(self.enterContext(connect(self.serve().address)))
        calls = 200_000  # whose errors are more than gRPC takes in a message
        request = {"sql": "select sum(1 / x) from t", "batch": batch(0), "calls": {"count": calls}}
        stream.send(requests=[request])
        stream.close()
        parts = [part for sent in stream.replies for part in sent.replies]
        failed = [error.call_index for part in parts for error in part.call_errors]
        self.assertEqual(failed, [*range(calls)])
        self.assertEqual([part.more for part in parts], [True] * (len(parts) - 1) + [False])


if __name__ == "__main__":
    unittest.main()
