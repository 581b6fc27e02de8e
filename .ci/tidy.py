#!/usr/bin/python3
"""Runs clang-tidy on source files, named from the repository's root.

clang-tidy spends most of its time in the headers of libraries, so a folder's files are checked
together as one. A file is skipped if it has passed before with the same flags, checks and text,
headers included.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gpuagg", "clang-tidy")
TIDY = ("clang-tidy-19", "--quiet", f"--config-file={ROOT / '.clang-tidy'}")


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...]
    mark: Path  # exists once it has passed


def read_source(path: Path, command: str, checks: str) -> Source:
    compiler, *flags = shlex.split(command.partition(" -o ")[0])
    digest = hashlib.sha256((checks + command).replace(str(ROOT), "").encode())
    for name in re.findall(r"(?<= )/\S+", run(compiler, *flags, "-M", path).stdout):
        digest.update(Path(name).read_bytes() if Path(name).exists() else b"missing")
    return Source(path, tuple(flags), CACHE / digest.hexdigest())


def blame(sources: list[Source]) -> list[Source]:
    """Gives the files that keep these from passing as one; none if they pass."""
    flags = sources[0].flags
    with tempfile.NamedTemporaryFile("w", suffix=sources[0].path.suffix) as joined:
        joined.writelines(f'#include "{source.path}"  // NOLINT\n' for source in sources)
        joined.flush()
        # Two files may use one private name. The compiler finds that sooner.
        result = run("clang-19", *flags, "-w", "-ferror-limit=0", "-fsyntax-only", joined.name)
        if result.returncode == 0:
            result = run(*TIDY, joined.name, "--", *flags)
    if result.returncode == 0:
        return []
    named = set(re.findall(r"^(\S+?):\d+:\d+: error", result.stdout, re.MULTILINE))
    return [source for source in sources if str(source.path) in named] or sources


def check(sources: list[Source]) -> str:
    """Gives the findings, which always come from checking a file alone."""
    if len(sources) == 1:
        result = run(*TIDY, sources[0].path, "--", *sources[0].flags)
        if result.returncode != 0:
            return result.stdout or f"{sources[0].path}: error: clang-tidy failed\n"
    elif blamed := blame(sources):
        if len(blamed) == len(sources):
            blamed = sources[: len(sources) // 2]
        return check(blamed) + check([source for source in sources if source not in blamed])
    for source in sources:
        source.mark.touch()
    return ""


def main() -> int:
    entries = json.loads((ROOT / "build/compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    paths = [ROOT / name for name in sys.argv[1:]]
    if strays := [str(path) for path in paths if path not in commands]:
        print("error: no CMake target compiles", *strays, file=sys.stderr)
        return 1
    checks = run("dpkg-query", "--show", TIDY[0]).stdout + (ROOT / ".clang-tidy").read_text()
    CACHE.mkdir(parents=True, exist_ok=True)

    cores = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0)))
    with ThreadPoolExecutor(cores) as pool:
        batches: dict[tuple[Path, tuple[str, ...]], list[Source]] = {}
        for source in pool.map(lambda path: read_source(path, commands[path], checks), paths):
            if not source.mark.exists():
                batches.setdefault((source.path.parent, source.flags), []).append(source)
        findings = "".join(pool.map(check, sorted(batches.values(), key=len, reverse=True)))
    print(findings, end="")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
