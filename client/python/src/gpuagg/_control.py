"""When a call must stop, and when it may be tried again."""

import random
import time
from collections.abc import Callable

from gpuagg._errors import OptionError, deadline_error, error_with_code

DEFAULT_MAX_ATTEMPTS = 8
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 2.0
# About 46 days, which a request's 32 bits of milliseconds hold.
_LONGEST_TIMEOUT_SECONDS = 4e6


class Control:
    """One call's deadline, and a way to stop it from another thread."""

    __slots__ = ("_deadline", "_is_cancelled", "_stop")

    def __init__(self, timeout: float | None) -> None:
        if timeout is not None and not timeout >= 0:
            raise OptionError("a timeout is a number of seconds, and cannot be negative")
        is_endless = timeout is None or timeout > _LONGEST_TIMEOUT_SECONDS
        self._deadline = None if is_endless else time.monotonic() + (timeout or 0)
        self._is_cancelled = False
        self._stop: Callable[[], object] | None = None

    def seconds_left(self) -> float | None:
        """Returns None if there is no deadline. Raises if the call must stop."""
        if self._is_cancelled:
            raise error_with_code("CANCELLED", "the call was cancelled")
        if self._deadline is None:
            return None
        seconds = self._deadline - time.monotonic()
        if seconds <= 0:
            raise deadline_error()
        return seconds

    def check(self) -> None:
        """Raises if the call must stop."""
        self.seconds_left()

    # on_cancel and cancel each write before they read, so in a race at least one calls `stop`.

    def on_cancel(self, stop: Callable[[], object]) -> None:
        """Sets the function that `cancel` calls. It may run twice, or after its work has ended."""
        self._stop = stop
        if self._is_cancelled:
            stop()

    def cancel(self) -> None:
        self._is_cancelled = True
        if stop := self._stop:
            stop()


def backoff_seconds(failures: int) -> float:
    longest = min(_FIRST_PAUSE_SECONDS * 2.0 ** min(failures - 1, 32), _LONGEST_PAUSE_SECONDS)
    # Jitter, so that the clients of a restarted server do not all come back at once. SystemRandom
    # leaves the program's own seeded sequence alone.
    return longest * random.SystemRandom().uniform(0.5, 1)
