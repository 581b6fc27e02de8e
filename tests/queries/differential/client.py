"""Starts gpuagg-server and sends it requests, with nothing but grpcio and protobuf."""

import collections
import contextlib
import enum
import itertools
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

import padding
from model import (
    ENUM_LABELS,
    STORED,
    Column,
    Kind,
    Outcome,
    Request,
    Row,
    Table,
    canonical,
    format_value,
)

SERVICE = "/gpuagg.v1.Aggregator/"
START_SECONDS = 300
REQUEST_SECONDS = 120
# The wire's enum counts the types from 1, in the same order.
WIRE_TYPES = {kind: number for number, kind in enumerate(STORED, 1)}
WIRE_TYPES |= {Kind.TIME: 13, Kind.INTERVAL: 14, Kind.UUID: 15}
KINDS = {number: kind for kind, number in WIRE_TYPES.items()}
OF_16_BYTES = (Kind.INTERVAL, Kind.UUID)
FORMATS = {Kind.INT2: "h", Kind.INT4: "i", Kind.DATE: "i", Kind.FLOAT4: "f", Kind.FLOAT8: "d"}
# The only codes with which a valid query may fail.
QUERY_ERRORS = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.OUT_OF_RANGE)


class Route(enum.StrEnum):
    """A way to bring a table to the server. Each must give the same answers."""

    BATCH = "batch"  # whole, with each request
    SCAN = "scan"  # streamed in uneven pieces, once for each call
    RESIDENT = "resident"  # put once, by uneven appends
    SHARED = "shared"  # put once, with padding, and read by many calls at a time


def pack(code: str, values: Sequence[object]) -> bytes:
    return struct.pack(f"<{len(values)}{code}", *values)


def unpack(code: str, data: bytes) -> list[Any]:
    return [value for (value,) in struct.iter_unpack(f"<{code}", data)]


def pack_bits(bits: Sequence[object]) -> bytes:
    octets = (bits[start : start + 8] for start in range(0, len(bits), 8))
    return bytes(sum(1 << i for i, bit in enumerate(octet) if bit) for octet in octets)


def unpack_bits(data: bytes, count: int) -> list[int]:
    return [data[i // 8] >> i % 8 & 1 for i in range(count)]


def pack_texts(texts: list[str]) -> dict[str, bytes]:
    encoded = [text.encode() for text in texts]
    offsets = list(itertools.accumulate(map(len, encoded), initial=0))
    return {"offsets": pack("i", offsets), "values": b"".join(encoded)}


def encode_field(column: Column) -> dict[str, object]:
    if column.kind == Kind.ENUM:
        labels = {"labels": ENUM_LABELS, "enum_name": Kind.ENUM}
        return {"name": column.name, "type": WIRE_TYPES[Kind.TEXT], **labels}
    fields: dict[str, object] = {"name": column.name, "type": WIRE_TYPES[column.kind]}
    return fields | {"precision": column.precision, "scale": column.scale}


def encode_column(column: Column) -> dict[str, object]:
    fields = encode_field(column)
    if None in column.values:
        fields["validity"] = pack_bits([value is not None for value in column.values])
    if column.kind == Kind.BOOL:
        return fields | {"values": pack_bits(column.values)}
    if column.kind in OF_16_BYTES:
        numbers = [2**127 - 1 if value is None else value for value in column.values]
        return fields | {"values": b"".join(int(number).to_bytes(16) for number in numbers)}
    if column.kind not in (Kind.TEXT, Kind.ENUM):
        # What lies under a NULL must not matter, so it is a value that would.
        numbers = [-(2**15) if value is None else value for value in column.values]
        if column.precision > 18:
            wide = (int(number).to_bytes(16, "little", signed=True) for number in numbers)
            return fields | {"values": b"".join(wide)}
        return fields | {"values": pack(FORMATS.get(column.kind, "q"), numbers)}
    texts = ["null" if text is None else text for text in column.texts()]
    if not column.as_dictionary:
        return fields | pack_texts(texts)
    # Every entry comes twice, and one is never used.
    codes = {text: code for code, text in enumerate(dict.fromkeys(["unused", *texts]))}
    indexes = [codes[text] + row % 2 * len(codes) for row, text in enumerate(texts)]
    return fields | {"values": pack("i", indexes), "dictionary": pack_texts([*codes, *codes])}


def encode_batch(table: Table) -> dict[str, object]:
    return {"row_count": table.row_count, "columns": [*map(encode_column, table.columns)]}


def encode_calls(request: Request) -> dict[str, object]:
    return {
        "count": request.call_count,
        "parameters": [encode_column(parameter) for parameter in request.parameters],
        "row_starts": [start for start, _ in request.ranges],
        "row_counts": [count for _, count in request.ranges],
    }


def encode_sql(request: Request) -> dict[str, object]:
    # The messages of release 0.1.0 have no zone.
    zone = {"time_zone": request.time_zone} if request.time_zone else {}
    return {"sql": request.sql, **zone}


def uneven_pieces(table: Table, start: int, count: int) -> list[Table]:
    cuts = [start + count * eighths // 8 for eighths in (0, 1, 1, 5, 8)]
    return [table.with_rows(list(range(*bounds))) for bounds in itertools.pairwise(cuts)]


def decode_column(column: Any, row_count: int) -> Row:
    kind, data = KINDS[column.type], column.values
    values: list[Any]
    if kind == Kind.BOOL:
        values = unpack_bits(data, row_count)
    elif kind == Kind.TEXT:
        values = [data[a:b].decode() for a, b in itertools.pairwise(unpack("i", column.offsets))]
    elif kind in OF_16_BYTES:
        values = [*map(int.from_bytes, unpack("16s", data))]
    elif column.precision > 18:
        values = [int.from_bytes(wide, "little", signed=True) for wide in unpack("16s", data)]
    else:
        values = unpack(FORMATS.get(kind, "q"), data)
    validity = unpack_bits(column.validity, row_count) if column.validity else [1] * row_count
    return [
        canonical(format_value(value, kind, column.scale), kind) if is_valid else None
        for value, is_valid in zip(values, validity, strict=True)
    ]


def decode_error(error: Any) -> Outcome:
    status = next(status for status in grpc.StatusCode if status.value[0] == error.code)
    text = error.message if status in QUERY_ERRORS else f"{status.name}: {error.message}"
    # The messages of release 0.1.0, whose states stored_states.py records, lack the field.
    return Outcome(
        error=text, sql_state=getattr(error, "sql_state", None), position=error.sql_position
    )


def decode_reply(reply: Any, call_count: int) -> list[Outcome]:
    columns = [decode_column(column, reply.result.row_count) for column in reply.result.columns]
    types: list[str] = [KINDS[column.type] for column in reply.result.columns]
    outcomes = [Outcome(types) for _ in range(call_count)]
    rows = list(zip(*columns, strict=True))
    calls = reply.call_indexes or ([0] * len(rows) if call_count == 1 else range(len(rows)))
    for call, row in zip(calls, rows, strict=True):
        outcomes[call].rows.append(list(row))
    for failed in reply.call_errors:
        outcomes[failed.call_index] = decode_error(failed.error)
    return outcomes


def decode_parts(parts: list[Any], request: Request) -> list[Outcome]:
    """For a stream's replies to one request."""
    if error := next((part.error for part in parts if part.HasField("error")), None):
        return [decode_error(error)] * request.call_count
    outcomes = decode_reply(parts[-1], request.call_count)
    for part in reversed(parts[:-1]):
        for outcome, earlier in zip(outcomes, decode_reply(part, request.call_count), strict=True):
            outcome.rows[:0] = earlier.rows
    return outcomes


class Client:
    """Loads the messages from a descriptor set, so that any release of protobuf will do."""

    def __init__(self, channel: grpc.Channel, descriptors: bytes, route: Route) -> None:
        self._channel = channel
        self._route = route
        self._counts: collections.Counter[str] = collections.Counter()
        self._replies_by_launch_size: collections.Counter[int] = collections.Counter()
        self._pool = descriptor_pool.DescriptorPool()
        for file in descriptor_pb2.FileDescriptorSet.FromString(descriptors).file:
            self._pool.AddSerializedFile(file.SerializeToString())

    def _message(self, name: str) -> Any:
        factory: Any = message_factory
        make = getattr(factory, "GetMessageClass", None) or factory.MessageFactory().GetPrototype
        return make(self._pool.FindMessageTypeByName(f"gpuagg.v1.{name}"))

    def _call(self, method: str, **fields: object) -> Any:
        request = self._message(f"{method}Request")(**fields).SerializeToString()
        call: Any = self._channel.unary_unary(SERVICE + method)
        return self._message(f"{method}Reply").FromString(call(request, timeout=REQUEST_SECONDS))

    def _failure(self, error: Any, request: Request) -> Outcome:
        details = dict(error.trailing_metadata() or ()).get("gpuagg-error-bin")
        if details is None or error.code() == grpc.StatusCode.UNAVAILABLE:
            raise RuntimeError(f"the server failed on or near {request}") from error
        return decode_error(self._message("Error").FromString(details))

    def devices(self) -> list[str]:
        return [device.name for device in self._call("GetStatus").devices]

    def plans_made(self) -> int:
        return int(self._call("GetStatus").counters.plans_made)

    def _stream(self, method: str, messages: Iterable[Any], reply: str) -> list[Any]:
        stream: Any = self._channel.stream_stream(SERVICE + method)
        replies = stream((m.SerializeToString() for m in messages), timeout=REQUEST_SECONDS)
        return [*map(self._message(reply).FromString, replies)]

    def _scan_replies(
        self, table: Table, request: Request, contents: list[dict[str, object]], form: str
    ) -> list[Any]:
        query = {
            **encode_sql(request),
            "schema": [encode_field(column) for column in table.columns],
            "parameters": [encode_column(parameter) for parameter in request.parameters],
            "result_form": f"RESULT_FORM_{form}",
        }
        message = self._message("AggregateScanRequest")
        messages = [message(query=query), *(message(**fields) for fields in contents)]
        return self._stream("AggregateScan", messages, "AggregateReply")

    def _scan_outcome(
        self, table: Table, request: Request, contents: list[dict[str, object]]
    ) -> Outcome:
        try:
            return decode_parts(self._scan_replies(table, request, contents, "ARROW"), request)[0]
        except grpc.RpcError as error:
            return self._failure(error, request)

    def scan(self, table: Table, request: Request) -> Outcome:
        pieces = uneven_pieces(table, *(request.ranges or [(0, table.row_count)])[0])
        return self._scan_outcome(table, request, [{"batch": encode_batch(p)} for p in pieces])

    def partial_states(self, table: Table, request: Request) -> list[bytes]:
        contents: list[dict[str, object]] = [{"batch": encode_batch(table)}]
        replies = self._scan_replies(table, request, contents, "PARTIAL_STATES")
        return [part for reply in replies for part in reply.partial_states]

    def merged_states(self, table: Table, request: Request, states: list[bytes]) -> list[bytes]:
        """Merges states into new ones. The table gives only its schema."""
        contents: list[dict[str, object]] = [{"partial_states": states}]
        replies = self._scan_replies(table, request, contents, "PARTIAL_STATES")
        return [part for reply in replies for part in reply.partial_states]

    def merge(self, table: Table, request: Request, states: list[bytes]) -> Outcome:
        """The table gives only its schema."""
        return self._scan_outcome(table, request, [{"partial_states": states}])

    def _send(self, table: Table, request: Request) -> list[Outcome]:
        table = table.named_in(request.sql)
        if self._route == Route.SCAN:
            return [self.scan(table, request.with_calls([i])) for i in range(request.call_count)]
        return self.aggregate(request, encode_batch(table) if self._route == Route.BATCH else None)

    def aggregate(self, request: Request, batch: dict[str, object] | None) -> list[Outcome]:
        """Sends one request, on an encoded batch or else on the resident table."""
        try:
            reply = self._call(
                "Aggregate", **encode_sql(request), batch=batch, calls=encode_calls(request)
            )
        except grpc.RpcError as error:
            return [self._failure(error, request)] * request.call_count
        return decode_reply(reply, request.call_count)

    def _put(
        self,
        mode: str,
        pieces: list[tuple[Table, int]],
        order_by: Sequence[str] = (),
        name: str = "t",
    ) -> Any:
        """Sends each piece the given number of times."""
        message = self._message("PutTableRequest")
        schema = [encode_field(column) for column in pieces[0][0].columns]
        header = {"table": name, "mode": f"PUT_MODE_{mode}", "schema": schema, "order_by": order_by}
        messages = [message(header=header)]
        for piece, times in pieces:
            messages += [message(batch=encode_batch(piece))] * times
        return self._stream("PutTable", [*messages, message(commit=True)], "Table")[0]

    def store(self, table: Table, order_by: Sequence[str] = ()) -> None:
        """Makes the table the resident table t."""
        if self._route == Route.SHARED:
            filler = padding.padding_for(table)
            rows = padding.numbered(table, [*range(table.row_count)])
            pieces = [(filler, padding.PIECES_BEFORE), (rows, 1), (filler, padding.PIECES_AFTER)]
            stored = self._put("REPLACE", pieces)
        else:
            for index, piece in enumerate(uneven_pieces(table, 0, table.row_count)):
                stored = self._put("APPEND" if index else "REPLACE", [(piece, 1)], order_by)
        self._count_rows(stored)

    def append(self, rows: Table) -> None:
        """Adds the rows to the resident table t."""
        self._count_rows(self._put("APPEND", [(rows, 1)]))

    def put(self, name: str, mode: str, rows: Table, order_by: Sequence[str] = ()) -> None:
        """Makes one put to any resident table. The mode is REPLACE or APPEND."""
        self._count_rows(self._put(mode, [(rows, 1)], order_by, name))

    def store_among_padding(self, table: Table) -> None:
        """Like store() on the shared route, but with the rows spread over the whole of t."""
        self._count_rows(self._put("REPLACE", padding.spread_out(table)))

    def _count_rows(self, stored: Any) -> None:
        self._counts["rows in the pool"] += stored.device_row_count
        self._counts["rows outside the pool"] += stored.row_count - stored.device_row_count

    def send_together(self, requests: list[Request]) -> list[list[Outcome]]:
        """Sends requests on the resident table in one message."""
        fields = [
            {"id": i, **encode_sql(r), "calls": encode_calls(r)} for i, r in enumerate(requests)
        ]
        message = self._message("AggregateManyRequest")(requests=fields)
        parts = collections.defaultdict(list)
        for replies in self._stream("AggregateMany", [message], "AggregateManyReply"):
            for reply in replies.replies:
                parts[reply.id].append(reply)
                self._replies_by_launch_size[reply.execution.requests_in_launch] += 1
        self._counts["replies from shared launches"] = self.replies_in_launches_of(2)
        return [decode_parts(parts[i], request) for i, request in enumerate(requests)]

    def replies_in_launches_of(self, least: int) -> int:
        """Counts send_together()'s replies so far whose launch had at least so many requests."""
        return sum(count for size, count in self._replies_by_launch_size.items() if size >= least)

    def _share(self, table: Table, requests: list[Request]) -> list[list[Outcome]]:
        """The calls of every other request go apart, each with its own text."""
        groups = []
        for index, request in enumerate(requests):
            more = padding.with_decoy(request, table.row_count)
            groups.append(
                padding.ranges_as_literals(more)
                if index % 2
                else [padding.ranges_as_parameters(more)]
            )
        answers = iter(self.send_together([request for group in groups for request in group]))
        return [[outcome for _ in group for outcome in next(answers)][:-1] for group in groups]

    def run(self, table: Table, requests: list[Request]) -> list[list[Outcome]]:
        """Gives each call's outcome. Requests go out together, so that they can share launches."""
        if self._route in (Route.RESIDENT, Route.SHARED):
            self.store(table)
        if self._route == Route.SHARED:
            return self._share(table, requests)
        with ThreadPoolExecutor(len(requests)) as threads:
            return list(threads.map(lambda request: self._send(table, request), requests))

    def run_in_turn(self, table: Table, requests: list[Request]) -> list[list[Outcome]]:
        """Like run(), but each request finds the plans of those before it."""
        if self._route in (Route.RESIDENT, Route.SHARED):
            self.store(table)
        if self._route == Route.SHARED:
            return self._share(table, requests)
        return [self._send(table, request) for request in requests]

    def conclude(self, must_outgrow_pool: bool) -> bool:
        """Prints how the server ran the requests, and returns whether that is what was meant."""
        for name, count in self._counts.items():
            print(f"{count:8} {name}")
        wanted = ["replies from shared launches"] if self._route == Route.SHARED else []
        wanted += ["rows in the pool", "rows outside the pool"] if must_outgrow_pool else []
        missing = [name for name in wanted if self._counts[name] == 0]
        for name in missing:
            print("there were no", name)
        return not missing


@contextlib.contextmanager
def start_server(
    program: Path, flags: list[str], descriptors: bytes, route: Route
) -> Iterator[Client]:
    with tempfile.TemporaryDirectory(prefix="gpuagg-") as folder:
        socket = Path(folder, "socket")
        options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        with subprocess.Popen([program, "--listen", f"unix:{socket}", *flags]) as server:
            try:
                deadline = time.monotonic() + START_SECONDS
                while not socket.exists():
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"{program} did not start")
                    time.sleep(0.05)
                with grpc.insecure_channel(f"unix:{socket}", options) as channel:
                    grpc.channel_ready_future(channel).result(START_SECONDS)
                    client = Client(channel, descriptors, route)
                    print("devices:", ", ".join(client.devices()), flush=True)
                    yield client
            finally:
                server.terminate()
