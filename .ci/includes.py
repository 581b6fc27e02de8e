#!/usr/bin/python3
"""Fails if a source file, named from the repository's root, includes what its folder may not use.

docs/architecture.md says what each folder is for.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PUBLIC_CPP = "client/cpp/include/"
PUBLIC_C = "client/c/include/"

# The libraries that are kept to some folders, by how their headers' names start.
LIBRARIES = {
    "OpenCL": r"(CL|OpenCL)/",
    "gRPC": r"grpc(pp|\+\+)?/|.*\.grpc\.pb\.h",
    "Protobuf": r"google/protobuf/|.*\.pb\.h",
}

# The types of core are made of the layouts that the host shares with the kernel.
CORE = (
    "server/core/",
    "kernels/layout.h",
    "kernels/entry.h",
    "kernels/numeric.h",
    "kernels/row_error.h",
)
ENGINE = (*CORE, "server/sql/", "server/table/", "server/result/", "server/scheduler/")
PROGRAM = (*ENGINE, "server/rpc/", "server/device/devices.h", "server/flags.h", "server/heap.h")
WIRE = ("proto/", "gRPC", "Protobuf")

# What files may include besides each other, by how their paths start. The longest start decides.
MAY_USE: dict[str, tuple[str, ...]] = {
    "proto/": (),
    "kernels/": (),
    "server/core/": ("kernels/",),
    "server/sql/": CORE,
    "server/table/": CORE,
    "server/result/": CORE,
    "server/device/": (*CORE, "kernels/", "OpenCL"),
    "server/device/devices.h": CORE,  # so that no OpenCL reaches the program through it
    "server/scheduler/": (*CORE, "server/result/"),
    "server/admission/": (*CORE, "server/sql/", "server/result/", "server/scheduler/"),
    "server/rpc/": (*ENGINE, "server/admission/", *WIRE),
    "server/allocator.cc": CORE,
    "server/flags.": PROGRAM,
    "server/heap.": PROGRAM,
    "server/main.cc": PROGRAM,
    PUBLIC_CPP: (),
    "client/cpp/src/": (PUBLIC_CPP, *WIRE),
    PUBLIC_C: (PUBLIC_CPP + "gpuagg/arrow_abi.h",),
    "client/c/src/": (PUBLIC_C, PUBLIC_CPP),
    "client/cli/": (PUBLIC_CPP,),
    "client/examples/": (PUBLIC_CPP,),
    "client/postgres/": (PUBLIC_C,),
}


def resolve(header: str, source: str) -> str | None:
    """Gives the header's path in the repository, or its library; None if anyone may use it."""
    for folder in (Path(source).parent, "", PUBLIC_CPP, PUBLIC_C):
        path = (ROOT / folder / header).resolve()
        if path.is_file() and path.is_relative_to(ROOT):
            return str(path.relative_to(ROOT))
    return next((name for name, start in LIBRARIES.items() if re.match(start, header)), None)


def violations(source: str) -> Iterator[str]:
    owner = max((start for start in MAY_USE if source.startswith(start)), key=len, default=None)
    if owner is None:
        yield f"{source}: error: its folder has no rule in .ci/includes.py"
        return
    for number, line in enumerate((ROOT / source).read_text().splitlines(), 1):
        include = re.match(r'\s*#\s*include\s*[<"](.+?)[>"]', line)
        used = include and resolve(include[1], source)
        if used and not used.startswith((owner, *MAY_USE[owner])):
            yield f"{source}:{number}: error: {owner} may not use {used}"


def main() -> int:
    found = [violation for source in sys.argv[1:] for violation in violations(source)]
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
