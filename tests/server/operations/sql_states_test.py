"""Each failed RPC says its SQLSTATE in the trailer `gpuagg-error-bin`."""

import re
import unittest
from pathlib import Path
from typing import Any

import grpc

from programs import SERVICE, message
from serving import ServingCase, texts
from streams import FIELD, SUM, await_not_serving, batch, error_of

PROTO = Path(__file__).parents[3] / "proto/gpuagg/v1/aggregator.proto"
METHODS = re.findall(r"^ *rpc (\w+)", PROTO.read_text(), re.MULTILINE)
HEADER = {"table": "t", "mode": "PUT_MODE_CREATE", "schema": [FIELD]}


def listed(**column: Any) -> dict[str, Any]:
    return {"columns": [{**FIELD, **column}]}


class SqlStatesTest(ServingCase):
    def state(self, method: str, *sent: bytes | dict[str, Any], token: str = "") -> str:
        kind = message(f"{method}Request")
        requests = [m if isinstance(m, bytes) else kind(**m).SerializeToString() for m in sent]
        metadata = [("authorization", f"Bearer {token}")] if token else []
        with self.assertRaises(grpc.RpcError) as caught:
            list(self.channel.stream_stream(SERVICE + method)(iter(requests), metadata=metadata))
        error = error_of(caught.exception)
        self.assertEqual(error.message, caught.exception.details())
        return str(error.sql_state)

    def expect_of_every_method(self, state: str, *sent: bytes, token: str = "") -> None:
        self.assertGreaterEqual(len(METHODS), 8)
        states = {method: self.state(method, *sent, token=token) for method in METHODS}
        self.assertEqual(states, dict.fromkeys(METHODS, state))

    def test_tokens_and_bad_messages(self) -> None:
        Path("tokens").write_text("writer\nreader ro\n")
        self.start("--token-file=tokens", "--max-message-bytes=64K")
        self.expect_of_every_method("28000", b"")
        self.expect_of_every_method("28P01", b"", token="guess")
        self.expect_of_every_method("08P01", b"\x0a\x7f", token="writer")
        self.expect_of_every_method("54000", bytes(65_537), token="writer")
        self.assertEqual(self.state("PutTable", b"", token="reader"), "42501")
        self.assertEqual(self.state("DropTable", b"", token="reader"), "42501")
        measure = {"measure_devices": True}
        self.assertEqual(self.state("GetStatus", measure, token="reader"), "42501")

    def test_a_server_that_is_full_or_is_stopping(self) -> None:
        self.start("--max-streams=1", "--shutdown-seconds=100000")
        # The stream keeps the only place, and its endless request keeps the server from stopping.
        stream = self.many(self.channel)
        endless = {"sql": "select count(distinct x) from t", "calls": {"count": 4_000_000}}
        stream.send(requests=[{**endless, "batch": batch(1, times=100_000)}, {"sql": "bad"}])
        next(stream.replies)
        self.expect_of_every_method("53300", b"")
        self.server.process.terminate()
        await_not_serving(self.channel)
        self.expect_of_every_method("57P03", b"")

    def test_bad_requests(self) -> None:
        self.start("--max-columns=5")
        not_utf8 = texts(["a"])
        not_utf8["columns"][0]["values"] = b"\xff"
        requests: list[tuple[str, dict[str, Any]]] = [
            ("54011", {"batch": {"columns": [FIELD] * 6}}),
            ("42704", {"batch": listed(type=99)}),
            ("22P03", {"batch": {**batch(1), "row_count": 2}}),
            ("22021", {"sql": "select max(s) from t", "batch": not_utf8}),
            ("22003", {"batch": listed(type="INT2", list={"ints": [1 << 15]})}),
            ("42804", {"batch": listed(list={"floats": [1.5]})}),
            ("22P02", {"batch": listed(list={"texts": ["one"]})}),
            ("42P02", {"sql": SUM + " where x > $1", "batch": batch(1)}),
            ("42P01", {}),
        ]
        for state, request in requests:
            with self.subTest(state):
                self.assertEqual(self.state("Aggregate", {"sql": SUM, **request}), state)
                self.assertEqual(self.ask_stream(**{"sql": SUM, **request}).error.sql_state, state)

        query = {"query": {"sql": SUM, "schema": [FIELD]}}
        twice = {"columns": listed(list={"ints": [1]})["columns"] * 2}
        calls: list[tuple[str, str, list[dict[str, Any]]]] = [
            ("08P01", "Aggregate", []),
            ("08P01", "AggregateScan", [query, query]),
            ("42703", "AggregateScan", [query, {"batch": texts(["a"])}]),
            ("42804", "AggregateScan", [query, {"batch": listed(type="DATE")}]),
            ("08P01", "PutTable", [{"header": HEADER}]),
            ("42701", "PutTable", [{"header": HEADER, "batch": twice}]),
            ("54011", "PutTable", [{"header": {**HEADER, "schema": [FIELD] * 6}}]),
            ("42P01", "DropTable", [{"table": "absent"}]),
            ("42P01", "Describe", [{"sql": SUM, "resident": True}]),
        ]
        for state, method, sent in calls:
            with self.subTest(method, state=state):
                self.assertEqual(self.state(method, *sent), state)

    def test_each_failed_call_keeps_its_own_state(self) -> None:
        self.start()
        values = ["one"] * 150 + ["9" * 30] * 2
        calls = {"parameters": [{"type": "TEXT", "list": {"texts": values}}]}
        reply = self.ask_unary(sql=SUM + " where x > $1", batch=batch(1), calls=calls)
        states = [failed.error.sql_state for failed in reply.call_errors]
        self.assertEqual(states, ["22P02"] * 150 + ["22003"] * 2)


if __name__ == "__main__":
    unittest.main()
