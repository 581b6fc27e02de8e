"""Clients that keep every thread of a server busy at once: each way to run a scan, on two
sub-devices, and each kind of stream. tests/sanitize.sh runs this under ThreadSanitizer."""

import struct
import unittest
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from programs import Case
from soak_clients import FIXED_GROUPS, FIXED_SUM, REPEATS, Client, Fields
from streams import SUM, await_counters, batch, status

ROUNDS = 4


def below(bound: int, sql: str) -> Fields:
    calls = {"parameters": [{"type": "INT8", "values": struct.pack("<q", bound)}]}
    return {"sql": sql, "calls": calls}


# A request for each strategy, with its answer.
STRATEGIES = {
    "small call": ({"sql": SUM, "batch": batch(1, 2, 3)}, 6),
    "shared scan": (below(500, FIXED_SUM), REPEATS * sum(range(500))),
    "staged call": (below(600, FIXED_GROUPS), 600),
    # Only the host counts the distinct values of so wide a type.
    "dedicated scan": (below(700, FIXED_GROUPS.replace(" x)", " x::numeric(30))")), 700),
}


class RacesTest(Case):
    def setUp(self) -> None:
        self.server = self.serve(
            "--sub-devices=2",
            "--chunk-rows=16384",
            "--hang-seconds=600",
            POCL_MAX_PTHREAD_COUNT="2",
        )
        self.owner = self.client(0)
        self.owner.put("fixed", "CREATE", batch(*range(1000), times=REPEATS))
        self.owner.put("shared", "CREATE", batch(0))

    def client(self, number: int) -> Client:
        client = Client(self.server.address, number)
        self.addCleanup(client.channel.close)
        return client

    def run_together(self, rounds: list[Callable[[Client], None]]) -> None:
        """Gives each kind of round two clients, and then checks that the server is sound."""

        def repeat(number: int, one_round: Callable[[Client], None]) -> None:
            client = self.client(number + 1)
            for _ in range(ROUNDS):
                one_round(client)
                status(client.channel)
            self.assertGreater(client.counts["right"], 0)

        with ThreadPoolExecutor(2 * len(rounds)) as pool:
            list(pool.map(repeat, range(2 * len(rounds)), 2 * rounds))
        await_counters(self.owner.channel, lambda now: now.queued_bytes + now.working_bytes == 0)
        devices = status(self.owner.channel).devices
        self.assertEqual([(d.failures, d.busy_nanoseconds > 0) for d in devices], [(0, True)] * 2)
        self.assertEqual(self.server.stop(), 0, self.server.log)

    def test_every_strategy(self) -> None:
        rounds: list[Callable[[Client], None]] = [Client.churns_tables]
        for strategy, (request, answer) in STRATEGIES.items():
            plan = self.owner.unary(request | {"sql": f"explain {request['sql']}"})
            self.assertIn(f"Strategy: {strategy}", plan.result.columns[0].values.decode())
            cases = [(request, answer)] * 8
            rounds.append(partial(Client.expect_each_once, cases=cases, per_message=2))
        self.run_together(rounds)

    def test_every_stream(self) -> None:
        self.run_together(
            [
                Client.sends_many,
                Client.cancels,
                Client.scans,
                Client.churns_tables,
                Client.overloads,
            ]
        )


if __name__ == "__main__":
    unittest.main()
