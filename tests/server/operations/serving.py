"""A server with tables of numbers and texts, and each way to send it one request."""

import struct
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import grpc

from programs import SERVICE, connect, message
from streams import SUM, Stream, StreamCase, await_counters, batch, status, sum_in

Batch = dict[str, Any]


def texts(values: Sequence[str]) -> Batch:
    """A batch with the text column `s`. The values are ASCII."""
    offsets = struct.pack(f"<{len(values) + 1}i", *accumulate(map(len, values), initial=0))
    column = {"name": "s", "type": "TEXT", "values": "".join(values).encode(), "offsets": offsets}
    return {"row_count": len(values), "columns": [column]}


def coded_texts(entries: Sequence[str], times: int) -> dict[str, Any]:
    """The column `s`, whose rows are the entries of its dictionary, in turn, so many times over."""
    (plain,) = texts(entries)["columns"]
    return {
        "name": "s",
        "type": "TEXT",
        "values": struct.pack(f"<{len(entries)}i", *range(len(entries))) * times,
        "dictionary": {"values": plain["values"], "offsets": plain["offsets"]},
    }


def schema_of(rows: Batch) -> list[dict[str, str]]:
    return [{"name": column["name"], "type": column["type"]} for column in rows["columns"]]


def text_parameter(value: str) -> dict[str, object]:
    return {"parameters": [{"type": "TEXT", "list": {"texts": [value]}}]}


def failure_as_reply(failure: Any) -> Any:
    error = {"code": failure.code().value[0], "message": failure.details()}
    return message("AggregateReply")(error=error)


class ServingCase(StreamCase):
    """Each way to ask returns the request's last reply, even if the RPC as a whole fails."""

    def start(self, *flags: str, **variables: str) -> None:
        self.server = self.serve(*flags, **variables)
        self.channel = self.enterContext(connect(self.server.address))

    def put(self, table: str, rows: Batch) -> Any:
        put = Stream(self, self.channel, "PutTable", "Table")
        header = {"table": table, "mode": "PUT_MODE_REPLACE", "schema": schema_of(rows)}
        put.send(header=header, batch=rows, commit=True)
        put.close()
        (stored,) = put.replies
        return stored

    def last_reply(self, stream: Stream) -> Any:
        stream.close()
        try:
            return [*stream.replies][-1]
        except grpc.RpcError as failure:
            return failure_as_reply(failure)

    def ask_stream(self, **request: Any) -> Any:
        stream = self.many(self.channel)
        stream.send(requests=[request])
        last = self.last_reply(stream)
        return last.replies[-1] if hasattr(last, "replies") else last

    def ask_unary(self, **request: Any) -> Any:
        sent = message("AggregateRequest")(**request).SerializeToString()
        try:
            reply = self.channel.unary_unary(SERVICE + "Aggregate")(sent)
        except grpc.RpcError as failure:
            return failure_as_reply(failure)
        return message("AggregateReply").FromString(reply)

    def start_scan(self, sql: str, rows: Batch) -> Stream:
        scan = Stream(self, self.channel, "AggregateScan", "AggregateReply")
        scan.send(query={"sql": sql, "schema": schema_of(rows)}, batch=rows)
        return scan

    def ask_scan(self, **request: Any) -> Any:
        return self.last_reply(self.start_scan(request["sql"], request["batch"]))

    def expect_sound_server(self) -> None:
        """It holds nothing for any request, has lost no device, and answers."""
        await_counters(self.channel, lambda now: now.queued_bytes + now.working_bytes == 0)
        self.assertEqual({device.failures for device in status(self.channel).devices}, {0})
        self.assertEqual(sum_in(self.ask_stream(sql=SUM, batch=batch(4, 5))), 9)
