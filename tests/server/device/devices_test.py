"""The server's device flags and the commands that watch devices, run as a user would."""

import contextlib
import csv
import io
import itertools
import json
import os
import re
import subprocess
import unittest
from pathlib import Path
from typing import Any
from unittest import mock

from device_case import BIN, SERVER, DeviceCase, run, wait_until

HALVES = "--sub-devices=2"
COSTS = ["buffer_us", "argument_us", "launch_us"] + [
    f"{way}_gb_per_second" for way in ("write", "read", "copy")
]


def pinned_cores(server: subprocess.Popen[bytes]) -> list[int]:
    """The core of each thread that has only one."""
    pinned: list[int] = []
    for thread in Path(f"/proc/{server.pid}/task").iterdir():
        with contextlib.suppress(ProcessLookupError):
            if len(allowed := os.sched_getaffinity(int(thread.name))) == 1:
                pinned += allowed
    return sorted(pinned)


class DevicesTest(DeviceCase):
    def lacks_cores(self, cause: str) -> None:
        if os.environ.get("GPUAGG_TEST_FEW_CORES"):
            self.skipTest(cause)
        self.fail(f"{cause}; set GPUAGG_TEST_FEW_CORES=1 to skip the test")

    def test_halves_share_a_dashboard_and_overlap_in_the_trace(self) -> None:
        trace = self.folder / "trace.json"
        self.start(HALVES, "--memory=staged", f"--trace={trace}")
        self.output("bench", "dashboard", "--rows=200000", "--seconds=2")
        for percent in self.loads("work_percent"):
            self.assertAlmostEqual(percent, 50, delta=20)

        events = json.loads(trace.read_text())
        names = {
            (e["name"], e["pid"], e.get("tid")): e["args"]["name"] for e in events if "args" in e
        }
        tracks = {key[1:]: name for key, name in names.items() if key[0] == "thread_name"}
        self.assertEqual(list(tracks.values()), ["queue 0", "queue 1"] * 2)
        self.assertEqual([names["process_name", pid, 0] for pid in (1, 2)], self.loads("device"))
        slices = sorted((e for e in events if e["ph"] == "X"), key=lambda e: e["ts"])
        self.assertEqual({(e["pid"], e["tid"]) for e in slices}, set(tracks))
        self.assertLessEqual({"write", "kernel", "read", "pool write"}, {e["name"] for e in slices})

        def overlap(first: Any, second: Any) -> bool:
            return bool(second["ts"] < round(first["ts"] + first["dur"], 3))

        kernels = itertools.pairwise(e for e in slices if e["name"] == "kernel")
        self.assertTrue(any(a["pid"] != b["pid"] and overlap(a, b) for a, b in kernels))
        # Perfetto cannot show slices that overlap on one track.
        for _, tid in tracks:
            on_track = itertools.pairwise(e for e in slices if e["tid"] == tid)
            self.assertEqual([pair for pair in on_track if overlap(*pair)], [])

    def test_status_and_devices_print_in_each_format(self) -> None:
        self.start(HALVES, "--small")
        self.assertEqual(self.loads("work_percent"), [None, None])
        self.query("sum(x)")
        names = self.loads("device")
        self.assertEqual([name[-13:] for name in names], ["(part 1 of 2)", "(part 2 of 2)"])
        self.assertEqual(sorted(self.loads("work_percent")), [0, 100])
        self.assertEqual(self.loads("outstanding_rows"), [0, 0])
        rows = csv.DictReader(io.StringIO(self.output("status", "--format=csv")))
        self.assertEqual([(r["device"], r["state"]) for r in rows], [(n, "serving") for n in names])
        for command in ("status", "devices"):
            table = self.output(command, "--format=table")
            self.assertEqual([table.count(name) for name in names], [1, 1])

        plain = json.loads(self.output("devices", "--format=json"))
        self.assertEqual([(d["name"], d["compute_units"]) for d in plain], [(n, 1) for n in names])
        measured = json.loads(self.output("devices", "--measure", "--format=json"))
        self.assertEqual(list(measured[1]), [*plain[1], *COSTS])
        self.assertGreater(min(device["launch_us"] for device in measured), 0)

    def test_devices_without_a_server_lists_every_one(self) -> None:
        listed = run(BIN / "gpuagg", "devices", "--format=json", POCL_DEVICES="pthread pthread")
        kinds = [device["kind"] for device in json.loads(listed.stdout)]
        self.assertGreaterEqual(kinds.count("cpu"), 2)

    def test_float_arithmetic_alone_goes_to_the_fallback(self) -> None:
        self.start("--small", "--tuning=gpu", "--mask-fp64", "--mask-int64-atomics",
                   "--mask-local-memory-bytes=32K", "--mask-work-group-size=64")  # fmt: skip
        weak, fallback = json.loads(self.output("devices", "--format=json"))
        masked = ("fp64", "int64_atomics", "local_memory_bytes", "max_work_group_size")
        self.assertEqual([weak[key] for key in masked], [False, False, 32768, 64])
        self.assertTrue(fallback["fp64"] and fallback["name"].endswith("(fallback)"))
        self.assertEqual(self.query("sum(x) filter (where x > 1)").stdout, "y\n3.5\n")
        self.assertEqual(self.loads("work_percent"), [100, 0])
        self.assertEqual(self.query("sum(x * x)").stdout, "y\n6.25\n")
        self.assertEqual(self.loads("work_percent"), [50, 50])

    def test_a_small_device_runs_a_private_server_and_a_default_one(self) -> None:
        sql = "select sum(x) as y from t"
        private = run(BIN / "gpuagg", "query", sql, "-", text="x\n1\n2\n", POCL_MEMORY_LIMIT="1")
        self.assertEqual(private.stdout, "y\n3\n", private.stderr)
        self.start(POCL_MEMORY_LIMIT="1")
        self.output("load", "t", "-", text="x\n1\n2\n")
        self.assertEqual(self.output("query", sql), "y\n3\n")
        self.output("devices", "--measure")

    def test_an_apu_gets_buffers_that_fit_and_few_until_there_are_tables(self) -> None:
        sizes = self.folder / "sizes"
        for flags in (["--small"], []):
            sizes.write_text("")
            server = self.start(
                *("--devices=gpu", "--memory=mapped", "--tuning=cpu", *flags),
                FAKE_GPU="OpenCL 1.2",
                BUFFER_LOG=str(sizes),
            )
            idle = sum(map(int, sizes.read_text().split()))
            self.assertEqual(self.query("sum(x)").stdout, "y\n3.5\n")
            self.output("devices", "--measure")
            server.terminate()
            self.assertEqual(server.wait(), 0)
        self.assertLess(idle, (2 << 30) * 3 / 32)

    def test_the_default_limits_fit_the_machine(self) -> None:
        self.start()
        status = self.output("status", "--format=json")
        totals = re.findall(r'"max_(?:table|working|queued)_bytes": ?(\d+)', status)
        self.assertEqual(len(totals), 3)
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
        self.assertLess(sum(map(int, totals)), memory * 7 / 8)

    def test_a_refusal_to_start_names_its_cause(self) -> None:
        for flag, driver, code, cause in [
            ("--sub-devices=0", "pthread", 2, "--sub-devices"),
            ("--sub-devices=3", "pthread", 1, "it has 2 compute units, too few for 3 sub-devices"),
            (HALVES, "basic", 1, "it has no device fission"),
            ("--pool-bytes=1024G", "pthread", 1, "too small for --pool-bytes"),
            (f"--trace={self.folder}", "pthread", 1, "cannot write the trace"),
        ]:
            with self.subTest(flag):
                # The address is unusable, so that a server which starts all the same still ends.
                outcome = run(*SERVER, flag, f"--listen=unix:{self.log}/no", POCL_DEVICES=driver)
                self.assertEqual(outcome.returncode, code)
                self.assertIn(cause, outcome.stderr)

    def test_a_failed_build_gives_the_drivers_error_and_log(self) -> None:
        spoiled = "-Dget_local_id=+"
        outcome = run(*SERVER, f"--listen=unix:{self.log}/no", POCL_EXTRA_BUILD_FLAGS=spoiled)
        self.assertEqual(outcome.returncode, 1)
        self.assertRegex(outcome.stderr, "build the kernel.*OpenCL error -11\nerror: ")

    def test_pinning_gives_each_dispatcher_a_core(self) -> None:
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) < 2:
            self.lacks_cores("every thread is on the one core")
        for flags, expected in [([], []), (["--pin-threads"], cores[-2:])]:
            server = self.start(HALVES, "--small", *flags)
            self.assertEqual(pinned_cores(server), expected)
            server.terminate()
            self.assertEqual(server.wait(), 0)

    def test_pocls_workers_are_pinned_only_if_it_has_every_core(self) -> None:
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) < 2 or cores != list(range(os.sysconf("SC_NPROCESSORS_ONLN"))):
            self.lacks_cores("this needs all of several cores")
        self.enterContext(mock.patch.dict(os.environ))
        self.addCleanup(os.sched_setaffinity, 0, cores)
        del os.environ["POCL_MAX_PTHREAD_COUNT"]
        for variables, allowed, expected in [
            ({}, cores, cores),
            ({"POCL_AFFINITY": "0"}, cores, []),
            ({"POCL_PTHREAD_MIN_THREADS": str(len(cores) + 1)}, cores, []),
            ({}, cores[-1:], cores[-1:]),
        ]:
            os.sched_setaffinity(0, allowed)
            with mock.patch.dict(os.environ, variables):
                server = self.start("--small")
            self.assertEqual(sorted(set(pinned_cores(server))), expected, variables)
            server.terminate()
            self.assertEqual(server.wait(), 0)

    def test_a_hung_launch_is_given_up_and_does_not_keep_the_server_alive(self) -> None:
        server = self.start("--small", "--hang-seconds=2", "--retry-seconds=0.01")
        self.stuck.touch()
        self.assertIn("a launch hangs", self.query("sum(x)").stderr)
        self.assertEqual(self.loads("state"), ["hung"])
        self.assertIn("no device can run this now", self.query("sum(x)").stderr)
        self.stuck.unlink()
        wait_until(lambda: self.loads("state") == ["serving"])
        self.assertEqual(self.query("sum(x)").stdout, "y\n3.5\n")

        self.stuck.touch()
        self.assertEqual(self.query("sum(x)").returncode, 1)
        server.terminate()
        self.assertEqual(server.wait(), 1)
        self.assertIn("a driver has not returned", self.log.read_text())

    def test_a_server_that_hangs_as_it_starts_can_be_stopped(self) -> None:
        self.stuck.touch()
        server = self.launch("--small")
        wait_until(self.stuck.read_bytes)
        server.terminate()
        self.assertEqual(server.wait(), 0)


if __name__ == "__main__":
    unittest.main()
