"""The kinds of client in a soak. Each function is one round, and asserts what it is answered."""

import multiprocessing
import queue
import struct
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from random import Random
from typing import Any

import grpc

from programs import SERVICE, connect, message
from streams import FIELD, SUM, batch, error_of

Code = grpc.StatusCode
Fields = dict[str, Any]

# The table `fixed` holds 0 to 999, this many times.
REPEATS = 200
FIXED_SUM = "select sum(x) from fixed where x < $1"
FIXED_GROUPS = "select count(distinct x) from fixed where x < $1"
# Requests, and the codes that must answer them.
MALFORMED: list[tuple[Fields, Any]] = [
    ({"sql": "selec 1"}, Code.INVALID_ARGUMENT),
    ({"sql": "select sum(x) from absent"}, Code.NOT_FOUND),
    ({"sql": "select x / 0 from t", "batch": batch(1)}, Code.OUT_OF_RANGE),
    ({"sql": SUM, "batch": {**batch(1), "row_count": 9}}, Code.INVALID_ARGUMENT),
    ({"sql": "select 1 from t full join t u on true", "batch": batch(1)}, Code.UNIMPLEMENTED),
    ({"sql": "select " + "1+" * 9000 + "1 from t", "batch": batch(1)}, Code.RESOURCE_EXHAUSTED),
]


def number_in(reply: Any) -> int:
    return int.from_bytes(reply.result.columns[0].values, "little", signed=True)


def is_busy(failure: Any) -> bool:
    return bool(error_of(failure).is_transient)


@dataclass
class Client:
    address: str
    number: int
    counts: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.random = Random(self.number)
        self.channel = connect(self.address)

    def stream(
        self, method: str, reply: str, messages: Iterable[Fields], channel: Any = None
    ) -> Any:
        call = (channel or self.channel).stream_stream(
            SERVICE + method, response_deserializer=message(reply).FromString
        )
        request = message(f"{method}Request")
        return call(request(**fields).SerializeToString() for fields in messages)

    def unary(self, request: Fields) -> Any:
        call = self.channel.unary_unary(SERVICE + "Aggregate")
        sent = message("AggregateRequest")(**request).SerializeToString()
        return message("AggregateReply").FromString(call(sent))

    def put(self, table: str, mode: str, rows: Fields, commit: bool = True, **header: Any) -> int:
        header |= {"table": table, "mode": f"PUT_MODE_{mode}", "schema": [FIELD]}
        sent = [{"header": header, "batch": rows, "commit": commit}]
        (reply,) = self.stream("PutTable", "Table", sent)
        return int(reply.row_count)

    def drop(self, table: str) -> None:
        request = message("DropTableRequest")(table=table).SerializeToString()
        self.channel.unary_unary(SERVICE + "DropTable")(request)

    def small_request(self, times: int = 1) -> tuple[Fields, Any]:
        """With the number or the code that must answer it."""
        if self.random.random() < 0.1:
            return self.random.choice(MALFORMED)
        values = [self.random.randrange(-(2**62), 2**62) for _ in range(self.random.randint(1, 20))]
        # New texts keep the plan cache turning over.
        offset = self.random.randrange(10**6) if self.random.random() < 0.05 else 0
        sql = f"select sum(x) + {offset} from t"
        return {"sql": sql, "batch": batch(*values, times=times)}, sum(values) * times + offset

    def large_request(self) -> tuple[Fields, int]:
        bound = self.random.randint(1, 1000)
        calls = {"parameters": [{"type": "INT8", "values": struct.pack("<q", bound)}]}
        if self.random.random() < 0.3:
            return {"sql": FIXED_GROUPS, "calls": calls}, bound
        return {"sql": FIXED_SUM, "calls": calls}, REPEATS * sum(range(bound))

    def expect_each_once(
        self, cases: list[tuple[Fields, Any]], per_message: int, cancelled: Iterable[int] = ()
    ) -> None:
        requests = [{**request, "id": id} for id, (request, _) in enumerate(cases)]
        sent: list[Fields] = [
            {"requests": requests[i : i + per_message]} for i in range(0, len(cases), per_message)
        ]
        cancel_ids = set(cancelled)
        waiting = dict(enumerate(cases))
        for answered in self.stream(
            "AggregateMany", "AggregateManyReply", [*sent, {"cancel_ids": cancel_ids}]
        ):
            for reply in answered.replies:
                request, expected = waiting.pop(reply.id)
                code = next(code for code in Code if code.value[0] == reply.error.code)
                if (
                    (code == Code.CANCELLED and reply.id in cancel_ids)
                    or (code == Code.DEADLINE_EXCEEDED and "timeout_milliseconds" in request)
                    or reply.error.is_transient
                ):
                    self.counts["busy" if reply.error.is_transient else "interrupted"] += 1
                    continue
                assert (number_in(reply) if code == Code.OK else code) == expected, reply
                self.counts["right" if code == Code.OK else "rightly refused"] += 1
        assert not waiting, f"{len(waiting)} requests were never answered"

    def sends_many(self) -> None:
        self.expect_each_once([self.small_request() for _ in range(200)], per_message=50)

    def sends_one(self) -> None:
        request, expected = self.small_request()
        try:
            assert number_in(self.unary(request)) == expected
            self.counts["right"] += 1
        except grpc.RpcError as failure:
            if is_busy(failure):
                raise
            assert failure.code() == expected, failure
            self.counts["rightly refused"] += 1
        try:
            self.channel.unary_unary(SERVICE + "Aggregate")(b"\x1a\x7f" + self.random.randbytes(50))
            raise AssertionError("a message that is cut short was answered")
        except grpc.RpcError as failure:
            assert failure.code() == Code.INVALID_ARGUMENT or is_busy(failure), failure

    def cancels(self) -> None:
        cases = [self.large_request() for _ in range(12)]
        for request, _ in cases[:4]:
            request["timeout_milliseconds"] = self.random.randint(1, 50)
        self.expect_each_once(cases, per_message=6, cancelled=self.random.sample(range(12), 4))
        abandoned = self.stream(
            "AggregateMany", "AggregateManyReply", [{"requests": [cases[5][0]]}]
        )
        time.sleep(self.random.random() / 100)
        abandoned.cancel()

    def scans(self) -> None:
        query = {"sql": "select count(distinct x) + sum(x) from t", "schema": [FIELD]}
        parts = [[self.random.randrange(5000) for _ in range(2000)] for _ in range(3)]
        states: list[Fields] = []
        for part in parts:
            first = {"query": {**query, "result_form": "RESULT_FORM_PARTIAL_STATES"}}
            replies = self.stream(
                "AggregateScan", "AggregateReply", [first, {"batch": batch(*part)}]
            )
            states += [{"partial_states": reply.partial_states} for reply in replies]
        (reply,) = self.stream("AggregateScan", "AggregateReply", [{"query": query}, *states])
        values = [value for part in parts for value in part]
        assert number_in(reply) == len(set(values)) + sum(values)
        self.counts["right"] += 4

    def churns_tables(self) -> None:
        name, times = f"own{self.number}", self.random.randint(1, 50_000)
        assert self.put(name, "REPLACE", batch(1, 2, times=times)) == 2 * times
        for _ in range(2):
            assert self.put(name, "APPEND", batch(5), put_id="once") == 2 * times + 1
        cut = {"column": "x", "start": "2", "end": "4"}
        assert self.put(name, "REPLACE_RANGE", batch(3), range=cut) == times + 2
        try:
            self.put(name, "APPEND", batch(9), commit=False)
            raise AssertionError("a put took effect without a commit")
        except grpc.RpcError as failure:
            assert failure.code() == Code.INVALID_ARGUMENT, failure
        # Every version of the shared table adds up to 0.
        value = self.random.randrange(2**40)
        mode = self.random.choice(["REPLACE", "APPEND", "APPEND"])
        self.put("shared", mode, batch(*[value] * 3, -3 * value, times=times))
        sums = {name: times + 8, "shared": 0}
        self.expect_each_once([({"sql": f"select sum(x) from {t}"}, sums[t]) for t in sums], 2)
        self.drop(name)
        self.counts["puts"] += 5

    def overloads(self) -> None:
        self.expect_each_once([self.small_request(times=10_000) for _ in range(32)], per_message=8)
        request, expected = self.large_request()
        assert (
            number_in(self.unary(request | {"batch": batch(*range(1000), times=REPEATS)}))
            == expected
        )
        self.counts["right"] += 1

    def never_reads(self) -> None:
        with connect(self.address) as channel:
            sent = [{"requests": [{"sql": "select x, x from fixed"}] * 100}]
            unread = self.stream("AggregateMany", "AggregateManyReply", sent, channel)
            time.sleep(self.random.uniform(1, 8))
            unread.cancel()
        self.counts["unread"] += 1
        time.sleep(self.random.uniform(0, 8))

    def is_killed(self) -> None:
        processes = multiprocessing.get_context("spawn")
        has_begun = processes.Event()
        victim = processes.Process(target=work_until_killed, args=(self.address, has_begun))
        victim.start()
        while victim.is_alive() and not has_begun.wait(1):
            pass
        time.sleep(self.random.random())
        assert victim.is_alive()
        victim.kill()
        victim.join()
        self.counts["killed"] += 1
        time.sleep(self.random.uniform(0, 8))


def work_until_killed(address: str, has_begun: Any) -> None:
    """Leaves a put, a scan and a stream of requests half done."""
    client = Client(address, 0)
    never: queue.SimpleQueue[Fields] = queue.SimpleQueue()

    def left_open(first: Fields) -> Iterable[Fields]:
        yield first
        yield never.get()

    rows = batch(*range(1000), times=100)
    header = {"table": "fixed", "mode": "PUT_MODE_APPEND", "schema": [FIELD]}
    query = {"sql": "select count(distinct x) from t", "schema": [FIELD]}
    requests = [client.large_request()[0] for _ in range(20)]
    calls = [
        client.stream("PutTable", "Table", left_open({"header": header, "batch": rows})),
        client.stream(
            "AggregateScan", "AggregateReply", left_open({"query": query, "batch": rows})
        ),
        client.stream("AggregateMany", "AggregateManyReply", left_open({"requests": requests})),
    ]
    has_begun.set()
    never.get()
    del calls


ROUNDS: list[Callable[[Client], None]] = [
    Client.sends_many,
    Client.sends_one,
    Client.cancels,
    Client.scans,
    Client.churns_tables,
    Client.overloads,
    Client.never_reads,
    Client.is_killed,
]
