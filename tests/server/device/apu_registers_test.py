"""Compiles the kernels that serve dashboards for a Ryzen APU, and bounds what they hold.

No APU is needed. Clang reports each kernel's vector registers and private memory, and from those
how many waves a SIMD unit can run at once. With one, every wait for memory would be idle time.
"""

import re
import subprocess
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILT_INS = "/usr/lib/clc/amdgcn--amdhsa.bc"  # from libclc-19
# As the server builds them for a GPU with 64 KiB of local memory.
DEFINES = """GROUP_SIZE=256 TILE_ROWS=8 CACHE_WORDS=4096 CORE_CACHE_WORDS=65536 HAS_FP64=1
             VOLATILE_IS_ATOMIC=0 WARPS_CAN_SPLIT=0 IS_LEAN=1 __OPENCL_VERSION__=120"""
REPORT = re.compile(
    r"\.amdhsa_kernel (\w+).*?; NumVgprs: (\d+).*?; ScratchSize: (\d+).*?; Occupancy: (\d+)",
    re.DOTALL,
)


def resources(program: str) -> dict[str, tuple[int, ...]]:
    command = ["clang-19", "-x", "cl", "-cl-std=CL1.2", "-O3", "-S", "-o", "-", f"-I{ROOT}"]
    command += ["-target", "amdgcn-amd-amdhsa", "-mcpu=gfx90c", "-nogpulib", "-Wno-linker-warnings"]
    command += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", BUILT_INS]
    command += ["-Xclang", "-finclude-default-header", *(f"-D{name}" for name in DEFINES.split())]
    assembly = subprocess.check_output([*command, ROOT / "kernels" / program], text=True)
    return {name: tuple(map(int, counts)) for name, *counts in REPORT.findall(assembly)}


class ApuRegistersTest(unittest.TestCase):
    def test_two_waves_run_at_once(self) -> None:
        kernels = resources("aggregate.cl") | resources("stages.cl")
        self.assertLessEqual({"aggregate", "select_phase", "prune_phase"}, kernels.keys())
        for name, (registers, private_bytes, waves) in kernels.items():
            print(f"{name}: {registers} VGPRs, {private_bytes} bytes of scratch, {waves} waves")
            with self.subTest(name):
                self.assertGreaterEqual(waves, 2)
                self.assertLessEqual(private_bytes, 2560)


if __name__ == "__main__":
    unittest.main()
