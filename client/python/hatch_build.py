"""Puts the API in each distribution: .proto files in an sdist, and descriptors in a wheel.

Descriptors, unlike generated modules, load under any release of protobuf.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

DESCRIPTORS = "gpuagg/_api.binpb"


class ApiHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        is_sdist = (root / "PKG-INFO").exists()
        proto = root / "proto" if is_sdist else root.parent.parent / "proto"
        self._scratch = tempfile.TemporaryDirectory()
        if self.target_name == "sdist":
            build_data["force_include"][str(proto / "gpuagg")] = "proto/gpuagg"
            return
        if version == "editable":
            output = root / "src" / DESCRIPTORS
        else:
            output = Path(self._scratch.name, "descriptors")
            build_data["force_include"][str(output)] = DESCRIPTORS
        flags = ["--proto_path=.", "--include_imports", f"--descriptor_set_out={output}"]
        subprocess.run(
            [sys.executable, "-m", "grpc_tools.protoc", *flags, "gpuagg/v1/aggregator.proto"],
            cwd=proto,
            check=True,
        )

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
