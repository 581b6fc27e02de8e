"""Shows how much of the files has been read, on a terminal only."""

import sys
import time

from gpuagg._files import Files

_FIRST_SECONDS = 0.5
_PERIOD_SECONDS = 0.1
_CELLS = 30


class ProgressBar:
    """Appears only once a job has taken a while, and is erased at the end."""

    def __init__(self, files: Files | None) -> None:
        self._due = time.monotonic() + _FIRST_SECONDS
        self._is_shown = False
        if files and sys.stderr.isatty():
            files.on_progress = self._show

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        if self._is_shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def _show(self, fraction: float) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due, self._is_shown = now + _PERIOD_SECONDS, True
        bar = "#" * int(fraction * _CELLS)
        print(f"\r[{bar:{_CELLS}}] {fraction:4.0%}", end="", file=sys.stderr, flush=True)
