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
POSTGRES = "client/postgres/src/"

# The libraries that are kept to some folders, by how their headers' names start.
LIBRARIES = {
    "OpenCL": r"(CL|OpenCL)/",
    "gRPC": r"grpc(pp|\+\+)?/|.*\.grpc\.pb\.h",
    "Protobuf": r"google/protobuf/|.*\.pb\.h",
}

WIRE = ("proto/", "gRPC", "Protobuf")
STATUS_MACROS = "proto/status_macros.h"
OPENCL = "server/device/opencl/"

# The server's layers. Each may use itself, the layers that it lists, and whatever those may use.
LAYERS = {
    "base": (),
    "data": ("base",),
    "plan": ("data",),
    "scalar": ("plan",),
    "compiler": ("scalar",),
    "sql": ("compiler",),
    "device": ("compiler",),
    "storage": ("scalar",),
    "result": ("compiler",),
    "scheduler": ("device",),
    "exec": ("result", "scheduler"),
    "selftest": ("exec", "sql"),
    "engine": ("selftest", "storage"),
    "frontend": ("engine",),
}

# The folders of server/frontend, and which of the others each may use. All may use the files beside
# them, and those files may use none of the folders.
FRONTEND_WIRE = "server/frontend/wire/"
FRONTENDS = {
    FRONTEND_WIRE: (),
    "server/frontend/metrics/": (),
    "server/frontend/grpc/": (FRONTEND_WIRE,),
}


def below(layer: str) -> tuple[str, ...]:
    """Gives the starts of the paths that a layer of the server may include."""
    lower = (start for used in LAYERS[layer] for start in below(used))
    return (f"server/{layer}/", "kernels/abi/", STATUS_MACROS, *lower)


def in_extension(*folders: str) -> tuple[str, ...]:
    """Gives the starts of the paths in these folders of the extension, and of the C interface."""
    return (PUBLIC_C, *(f"{POSTGRES}{folder}/" for folder in folders))


# What files may include besides each other, by how their paths start. The longest start decides.
MAY_USE: dict[str, tuple[str, ...]] = {
    "proto/": (),
    "kernels/abi/": (),
    "kernels/functions/": ("kernels/abi/",),
    "kernels/vm/": ("kernels/abi/", "kernels/functions/"),
    "kernels/operators/": ("kernels/abi/", "kernels/functions/", "kernels/vm/"),
    "kernels/": (),
    **{f"server/{layer}/": below(layer) for layer in LAYERS},
    "server/data/": (*below("data"), "kernels/functions/"),
    "server/scalar/": (*below("scalar"), "kernels/functions/"),
    "server/compiler/": (*below("compiler"), "kernels/functions/"),
    "server/sql/parse/": below("base"),
    OPENCL: (*below("device"), "kernels/", "OpenCL"),
    "server/frontend/": (*below("frontend"), "proto/"),
    FRONTEND_WIRE: (*below("frontend"), "proto/", "Protobuf"),
    "server/frontend/metrics/": (*below("frontend"), "proto/"),
    "server/frontend/grpc/": (*below("frontend"), *WIRE),
    "server/": below("frontend"),
    PUBLIC_CPP: (),
    "client/cpp/src/": (PUBLIC_CPP, *WIRE),
    PUBLIC_C: (PUBLIC_CPP + "gpuagg/arrow_abi.h",),
    "client/c/src/": (PUBLIC_C, PUBLIC_CPP, STATUS_MACROS),
    "client/cli/private_server/": (STATUS_MACROS,),
    "client/cli/base/": (PUBLIC_CPP, STATUS_MACROS, "client/cli/private_server/"),
    "client/cli/csv/": (PUBLIC_CPP, STATUS_MACROS, "client/cli/base/"),
    "client/cli/bench/": (PUBLIC_CPP, STATUS_MACROS, "client/cli/base/"),
    "client/cli/commands/": (PUBLIC_CPP, STATUS_MACROS, "client/cli/base/", "client/cli/csv/"),
    "client/cli/": (PUBLIC_CPP, STATUS_MACROS),
    "client/examples/": (PUBLIC_CPP,),
    POSTGRES + "base/": in_extension(),
    POSTGRES + "deparse/": in_extension("base"),
    POSTGRES + "plan/": in_extension("base", "deparse"),
    POSTGRES + "load/": in_extension("base", "deparse"),
    POSTGRES + "exec/": in_extension("base", "deparse", "load"),
    POSTGRES + "module.c": in_extension("plan", "load", "exec"),
}


def resolve(header: str, source: str) -> str | None:
    """Gives the header's path in the repository, or its library; None if anyone may use it."""
    for folder in (Path(source).parent, "", PUBLIC_CPP, PUBLIC_C, POSTGRES):
        path = (ROOT / folder / header).resolve()
        if path.is_file() and path.is_relative_to(ROOT):
            return str(path.relative_to(ROOT))
    return next((name for name, start in LIBRARIES.items() if re.match(start, header)), None)


def may_use(owner: str, used: str) -> bool:
    # The rest of the server sees devices only through the interface above this folder.
    if used.startswith(OPENCL):
        return owner == OPENCL
    if owner.startswith("server/frontend/") and used.startswith(tuple(FRONTENDS)):
        return owner in FRONTENDS and used.startswith((owner, *FRONTENDS[owner]))
    return used.startswith((owner, *MAY_USE[owner]))


def violations(source: str) -> Iterator[str]:
    owner = max((start for start in MAY_USE if source.startswith(start)), key=len, default=None)
    if owner is None:
        yield f"{source}: error: its folder has no rule in .ci/includes.py"
        return
    for number, line in enumerate((ROOT / source).read_text().splitlines(), 1):
        include = re.match(r'\s*#\s*include\s*[<"](.+?)[>"]', line)
        used = include and resolve(include[1], source)
        if used and not may_use(owner, used):
            yield f"{source}:{number}: error: {owner} may not use {used}"


def main() -> int:
    found = [violation for source in sys.argv[1:] for violation in violations(source)]
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
