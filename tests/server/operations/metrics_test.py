"""What Prometheus sees, judged by what the clients sent and got."""

import re
import socket
import unittest
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import grpc
from prometheus_client.parser import text_string_to_metric_families

from programs import DOCS, SERVER, SERVICE, Case, Server, connect, gpuagg, message, run

METRICS = "--metrics-listen=127.0.0.1:0"
BATCH = {"columns": [{"name": "x", "type": "INT8", "list": {"ints": [1, 2]}}]}
GOOD = {"sql": "select sum(x) from t", "batch": BATCH}
BAD = {"sql": "select sum(private_name) from t", "batch": BATCH}


class Scrape:
    def __init__(self, server: Server) -> None:
        (address,) = re.findall(r"metrics on http://(.*)/metrics", server.log)
        connection = HTTPConnection(address)
        connection.request("GET", "/metrics")
        self.text = connection.getresponse().read().decode()
        connection.close()
        families = text_string_to_metric_families(self.text)
        self.samples = [sample for family in families for sample in family.samples]

    def named(self, name: str) -> list[Any]:
        return [sample for sample in self.samples if sample.name.removeprefix("gpuagg_") == name]

    def __call__(self, name: str, **labels: str) -> float:
        (value,) = [s.value for s in self.named(name) if labels.items() <= s.labels.items()]
        return float(value)


class MetricsTest(Case):
    def test_counts_agree_with_the_replies(self) -> None:
        server = self.serve(METRICS)
        before = Scrape(server)
        self.assertEqual(before("requests_total", code="OK"), 0)
        self.assertEqual(before("requests_per_launch_count"), 0)

        channel = self.enterContext(connect(server.address))
        many = message("AggregateManyRequest")(requests=[GOOD] * 100 + [BAD] * 3)
        sent = many.SerializeToString()

        def stream(_: int) -> list[bytes]:
            return list(channel.stream_stream(SERVICE + "AggregateMany")(iter([sent] * 2)))

        # Streams' threads come and go, and their counts must stay.
        with ThreadPoolExecutor(3) as pool:
            received = [data for replies in pool.map(stream, range(6)) for data in replies]
        parse = message("AggregateManyReply").FromString
        replies = [reply for data in received for reply in parse(data).replies]
        one = message("AggregateRequest")(**GOOD).SerializeToString()
        received.append(channel.unary_unary(SERVICE + "Aggregate")(one))
        replies.append(message("AggregateReply").FromString(received[-1]))
        runs = [reply.execution for reply in replies if not reply.HasField("error")]

        metrics = Scrape(server)
        self.assertEqual(len(runs), 1201)
        self.assertEqual(metrics("requests_total", code="OK"), 1201)
        self.assertEqual(metrics("requests_total", code="INVALID_ARGUMENT"), 36)
        self.assertEqual(metrics("request_seconds_count"), 1237)
        self.assertEqual(metrics("rpcs_total", method="AggregateMany", code="OK"), 6)
        self.assertEqual(metrics("received_bytes_total"), 12 * len(sent) + len(one))
        self.assertEqual(metrics("sent_bytes_total"), sum(map(len, received)))
        self.assertEqual(metrics("requests_per_launch_sum"), 1201)
        launches = round(sum(1 / each.requests_in_launch for each in runs))
        self.assertEqual(metrics("requests_per_launch_count"), launches)
        self.assertEqual(metrics("device_launches_total", device="0"), launches)
        for bucket in metrics.named("requests_per_launch_bucket"):
            within = [
                each for each in runs if each.requests_in_launch <= float(bucket.labels["le"])
            ]
            self.assertEqual(bucket.value, round(sum(1 / e.requests_in_launch for e in within)))
        spent = 0.0
        for stage in ("queue", "kernel"):
            times = [getattr(each, f"{stage}_nanoseconds") / 1e9 for each in runs]
            spent += sum(times)
            self.assertAlmostEqual(metrics(f"request_{stage}_seconds_sum"), sum(times))
            buckets = metrics.named(f"request_{stage}_seconds_bucket")
            self.assertEqual(buckets[-1].value, 1201)
            for bucket in buckets:
                bound = float(bucket.labels["le"])
                self.assertEqual(bucket.value, sum(time <= bound for time in times))
        self.assertGreater(metrics("request_seconds_sum"), spent)
        self.assertEqual(metrics("queued_bytes"), 0)

        refused = self.code_of(lambda: channel.unary_unary(SERVICE + "Aggregate")(b"\xff"))
        self.assertEqual(refused, grpc.StatusCode.INVALID_ARGUMENT)
        self.assertEqual(Scrape(server)("requests_total", code="INVALID_ARGUMENT"), 37)

    def test_tables_devices_and_refusals_without_their_data(self) -> None:
        Path("tokens").write_text("private_token")
        server = self.serve(
            METRICS,
            "--token-file=tokens",
            "--sub-devices=2",
            "--pool-bytes=8M",
            "--memory=mapped",
            POCL_MAX_PTHREAD_COUNT="2",
        )
        known = {"GPUAGG_SERVER": server.address, "GPUAGG_TOKEN": "private_token"}
        rows = "private_name\n" + "private_value\n" * 1000
        self.succeeds(gpuagg("load", "private_table", "-", "--header", text=rows, **known))
        self.succeeds(gpuagg("query", "select max(private_name) from t", "-", text=rows, **known))
        self.fails(gpuagg("query", "select private_word from private_table", **known), "private")
        self.fails(gpuagg("tables", **known | {"GPUAGG_TOKEN": "private_guess"}), "token")

        metrics = Scrape(server)
        self.assertEqual(metrics("rpcs_total", method="ListTables", code="UNAUTHENTICATED"), 1)
        self.assertEqual(metrics("rpcs_total", method="PutTable", code="OK"), 1)
        self.assertEqual(metrics("requests_total", code="OK"), 1)
        self.assertEqual(metrics("request_kernel_seconds_count"), 1)
        self.assertGreater(metrics("table_bytes"), 1000)
        self.assertGreaterEqual(metrics("pool_bytes"), 1000)
        self.assertEqual(metrics("max_pool_bytes"), 8 << 20)  # which the two parts share
        self.assertGreater(metrics("process_resident_memory_bytes"), metrics("table_bytes"))
        for device in ("0", "1"):
            self.assertEqual(
                metrics("device_info", device=device, kind="cpu", memory_mode="mapped"), 1
            )
            for state, value in {"serving": 1, "set_aside": 0, "hung": 0}.items():
                self.assertEqual(metrics("device_state", device=device, state=state), value)
        self.succeeds(gpuagg("drop", "private_table", **known))
        self.assertEqual(Scrape(server)("table_bytes"), 0)
        self.assertEqual(server.stop(), 0)
        self.assertNotIn("private_", metrics.text + server.log)

    def test_the_manual_names_each_metric_and_no_other(self) -> None:
        served = re.findall(r"^# TYPE gpuagg_(\w+)", Scrape(self.serve(METRICS)).text, re.MULTILINE)
        manual = (DOCS / "operations.md").read_text()
        rows = manual.partition("| `gpuagg_` and |")[2].partition("\n\n")[0].splitlines()[2:]
        named = [name for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[1])]
        self.assertCountEqual(served, named)

    def test_a_port_in_use(self) -> None:
        port = self.enterContext(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        server = [*SERVER, "--listen=127.0.0.1:0"]
        self.fails(run(*server, f"--metrics-listen=127.0.0.1:{port}"), "it is in use")
        self.fails(run(*server, "--metrics-listen=0"), "write HOST:PORT")


if __name__ == "__main__":
    unittest.main()
