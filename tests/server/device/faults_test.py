"""A server whose driver, or whose driver's cache, is at fault."""

import json
import os
import resource
import subprocess
import unittest

from device_case import BIN, DeviceCase, run, wait_until

# PoCL's first device stands for the GPU. With a CPU's tuning, the two share one compiled kernel.
TWO_DEVICES = {"POCL_DEVICES": "pthread pthread", "GPUAGG_TUNING": "cpu"}
GPU = TWO_DEVICES | {"FAKE_GPU": "OpenCL 1.2", "VICTIM": "gpu"}
AUTO = ("--small", "--devices=auto")


class FaultsTest(DeviceCase):
    def assert_runs_on_the_cpu(self, cause: str) -> None:
        self.assertIn("passing over Fake GPU", self.log.read_text())
        self.assertIn(cause, self.log.read_text())
        (device,) = json.loads(self.output("devices", "--format=json"))
        self.assertEqual(device["kind"], "cpu")
        self.assertGreater(device["pool_bytes"], 0)
        self.assertEqual(self.query("count(x)").stdout, "y\n2\n")

    def test_auto_uses_a_sound_gpu(self) -> None:
        self.start(*AUTO, **GPU)
        self.assertEqual(self.loads("device"), ["Fake GPU"])

    def test_auto_passes_over_an_old_gpu(self) -> None:
        old = GPU | {"FAKE_GPU": "OpenCL 1.1 Mesa"}
        self.assertEqual(self.launch("--devices=gpu", **old).wait(), 1)
        self.assertIn("offers only OpenCL 1.1", self.log.read_text())
        self.start(*AUTO, **old)
        self.assert_runs_on_the_cpu("offers only OpenCL 1.1")

    def test_a_private_server_says_that_it_passes_over_a_gpu(self) -> None:
        old = GPU | {"FAKE_GPU": "OpenCL 1.1 Mesa", "LD_PRELOAD": os.environ["FAULTY_DRIVER"]}
        outcome = run(BIN / "gpuagg", "query", "select sum(x) from t", "-", text="x\n1\n2\n", **old)
        self.assertEqual(outcome.stdout, "sum\n3\n")
        self.assertIn("passing over Fake GPU", outcome.stderr)

    def test_auto_passes_over_a_gpu_that_answers_wrongly(self) -> None:
        self.assertEqual(self.launch("--small", "--devices=gpu", MISCOMPILES="1", **GPU).wait(), 1)
        server = self.start(*AUTO, MISCOMPILES="1", **GPU)
        self.assert_runs_on_the_cpu("wrongly")
        server.terminate()
        self.assertEqual(server.wait(), 0)

    def test_auto_passes_over_a_gpu_that_hangs(self) -> None:
        self.fill_the_cache()
        self.stuck.touch()
        self.start(*AUTO, "--hang-seconds=2", "--restart-seconds=0.1", **GPU)
        self.assert_runs_on_the_cpu("self-test")

    def test_a_launch_that_hangs_for_good_ends_the_process(self) -> None:
        self.fill_the_cache()
        server = self.start("--small", "--hang-seconds=2", "--restart-seconds=0.1")
        self.stuck.touch()
        self.assertEqual(self.query("sum(x)").returncode, 1)
        self.assertEqual(server.wait(), 1)
        self.assertIn("exiting, to be restarted", self.log.read_text())

    def test_a_spoiled_context_is_replaced_or_else_ends_the_process(self) -> None:
        spoiler = self.folder / "spoiler"

        def spoil(*flags: str) -> subprocess.Popen[bytes]:
            server = self.start(
                *("--small", "--hang-seconds=20", "--restart-seconds=0.1", "--retry-seconds=0.1"),
                *flags,
                SPOILED_BY=str(spoiler),
            )
            spoiler.touch()
            self.assertEqual(self.query("sum(x)").returncode, 1)
            spoiler.unlink()
            return server

        whole = spoil()
        wait_until(lambda: self.query("sum(x)").stdout == "y\n3.5\n" or whole.poll() is not None)
        whole.terminate()
        self.assertEqual(whole.wait(), 0)
        self.assertEqual(spoil("--sub-devices=2").wait(), 1)
        self.assertIn("exiting, to be restarted", self.log.read_text())

    def test_a_pool_in_the_hosts_memory_grows_or_stays_usable(self) -> None:
        rows = 1_200_000
        table = "a,b\n" + "".join(f"{i * 7919**3},{-i * 7907**3}\n" for i in range(rows))
        total = rows * (rows - 1) // 2 * (7919**3 - 7907**3)
        for limit, grows in [("1000000000", True), ("17000000", False)]:
            server = self.start("--small", PINS_AT_MOST=limit)
            self.output("load", "t", "-", text=table)
            self.assertEqual("pool cannot grow" not in self.log.read_text(), grows)
            self.assertEqual(self.output("query", "select sum(a + b) from t"), f"sum\n{total}\n")
            self.assertEqual(self.loads("failures"), [0])
            server.terminate()
            server.wait()

    def fill_the_cache(self) -> None:
        """For a server that is given too little time to compile."""
        server = self.start("--small")
        server.terminate()
        server.wait()

    def test_a_miscompiled_specialized_kernel_is_never_used(self) -> None:
        self.start("--small", "--specialize=always", VICTIM="specialized", MISCOMPILES="1")
        for _ in range(2):
            self.assertEqual(self.query("count(x)").stdout, "y\n2\n")
        self.assertEqual(self.log.read_text().count("its own kernel answers wrongly"), 1)

    def test_it_is_caught_even_if_no_row_matches_at_first(self) -> None:
        self.start("--small", "--specialize=always", VICTIM="specialized", MISCOMPILES="1")
        self.output("load", "t", "-", text="x\n1\n1\n3\n")
        for x, count in [(2, 0), (1, 2)]:
            answer = self.output("query", f"select count(*) from t where x = {x}")
            self.assertEqual(answer, f"count\n{count}\n")

    def test_sound_specialized_kernels_pass(self) -> None:
        # Hashed keys, floats far apart in size, NULLs, and a dictionary large enough to be leased.
        rows = 70_000
        lines = (
            f"{i * 7919**2},{1.5 * 10.0 ** (i % 90 * 3)},name {i},{i % 5 or ''}\n"
            for i in range(rows)
        )
        table = "k,f,name,n\n" + "".join(lines)
        sql = "select k, count(n) from t where name like '%77%' group by k having sum(f) > 0"
        for tuning in ("cpu", "gpu"):
            server = self.start(
                "--small", "--specialize=always", f"--tuning={tuning}", "--hang-seconds=600"
            )
            self.output("load", "t", "-", text=table)
            found = self.output("query", sql).splitlines()[1:]
            expected = [f"{i * 7919**2},{int(i % 5 > 0)}" for i in range(rows) if "77" in str(i)]
            self.assertCountEqual(found, expected)
            # Teams keep different candidates for a wide maximum from one run to the next.
            wide = self.output("query", "select max(k::numeric * k * 1000) as y from t")
            self.assertEqual(wide, f"y\n{((rows - 1) * 7919**2) ** 2 * 1000}\n")
            self.assertNotIn("generic kernel", self.log.read_text())
            server.terminate()
            server.wait()

    def test_a_specialized_kernels_first_launch_holds_up_no_query(self) -> None:
        self.stuck.touch()
        server = self.start("--specialize=auto", VICTIM="specialized")
        rows = 500_000
        self.output("load", "t", "-", text="x\n" + "".join(f"{x}\n" for x in range(rows)))
        terms = " + ".join(f"x % {n}" for n in (7, 11, 13, 17, 19, 23))
        total = sum(x % n for x in range(rows) for n in (7, 11, 13, 17, 19, 23))

        def ask() -> bytes:
            self.assertEqual(self.output("query", f"select sum({terms}) from t"), f"sum\n{total}\n")
            return self.stuck.read_bytes()

        wait_until(ask)
        ask()
        self.assertEqual(self.loads("failures"), [0])
        server.terminate()
        self.assertEqual(server.wait(), 0)

    def test_a_full_disk_only_stops_specializing(self) -> None:
        server = self.start("--small", "--specialize=always")
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
        self.assertEqual(self.query("sum(x)").stdout, "y\n3.5\n")
        self.assertIn("MiB in the kernel cache", self.log.read_text())
        self.assertIsNone(server.poll())

    def test_damaged_cache_files_are_made_anew(self) -> None:
        cache = self.folder / "cache"

        def start_and_ask() -> str:
            server = self.start("--small", "--mask-scratch", POCL_CACHE_DIR=str(cache))
            self.assertEqual(self.query("sum(x)").stdout, "y\n3.5\n")
            server.terminate()
            server.wait()
            return self.log.read_text()

        start_and_ask()
        made = {file: file.stat().st_mtime_ns for file in cache.rglob("*.so")}
        self.assertNotIn("damaged", start_and_ask())
        self.assertEqual({file: file.stat().st_mtime_ns for file in cache.rglob("*.so")}, made)

        def zero_the_tail(data: bytes) -> bytes:
            return data[: len(data) // 2].ljust(len(data), b"\0")

        def flip_a_bit(data: bytes) -> bytes:
            return data[:5000] + bytes([data[5000] ^ 1]) + data[5001:]

        # PoCL keeps a kernel in PROGRAM/NAME/SIZES, and its program's bitcode in PROGRAM.
        (library,) = cache.rglob("aggregate.so")
        bitcode = library.parents[2] / "program.bc"
        for damage in (zero_the_tail, flip_a_bit, lambda data: data[:-100]):
            for file in (library, bitcode):
                file.write_bytes(damage(file.read_bytes()))
            log = start_and_ask()
            for file in (library, bitcode):
                self.assertIn(f"damaged file from the kernel cache: {file}", log)

        # A crash may come before a file has its checksum.
        library.write_bytes(zero_the_tail(library.read_bytes()))
        library.with_suffix(".so.crc32").unlink()
        start_and_ask()


if __name__ == "__main__":
    unittest.main()
