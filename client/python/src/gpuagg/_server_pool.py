"""Runs work on any of several servers, and moves on to the next when one fails."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Self, TypeVar

from gpuagg._control import DEFAULT_MAX_ATTEMPTS, Control, backoff_seconds
from gpuagg._errors import Error, OptionError, UnavailableError
from gpuagg._session import Session
from gpuagg._settings import Options, check_options, endpoint_of

T = TypeVar("T")

_MEMORY_BYTES = 32 << 20
_LENGTH_BYTES = 8
_AVOID_SECONDS = 60

# When each address last failed this process, so that not every task waits for a dead machine.
_failed_at: dict[str, float] = {}


class ServerPool:
    """Servers that are interchangeable. A pool can be pickled, with its credentials."""

    def __init__(self, addresses: Sequence[str], options: Options) -> None:
        check_options(options)
        if unsupported := options.keys() & {"on_execution", "server_flags"}:
            raise OptionError(f"{min(unsupported)} does not apply to Spark")
        if not addresses or not all(addresses):
            raise OptionError("servers must hold at least one address")
        self._endpoints = [endpoint_of(address, options) for address in addresses]
        self._timeout = options.get("timeout")
        self._max_rounds = options.get("max_attempts", DEFAULT_MAX_ATTEMPTS)

    def __len__(self) -> int:
        return len(self._endpoints)

    def run(self, first: int, work: Callable[[Session, Control], T]) -> T:
        """Tries the servers in turn, from the one at `first`. The timeout is for each attempt."""
        first %= len(self)
        errors: dict[str, Error] = {}
        for rounds in range(self._max_rounds):
            if rounds:
                time.sleep(backoff_seconds(rounds))
            in_turn = self._endpoints[first:] + self._endpoints[:first]
            for endpoint in sorted(
                in_turn, key=lambda endpoint: _failed_recently(endpoint.address)
            ):
                control = Control(self._timeout)
                try:
                    with closing(Session(endpoint, {})) as session:
                        session.open(control)
                        return work(session, control)
                except Error as error:
                    if not error.is_transient and error.code != "DEADLINE_EXCEEDED":
                        raise
                    errors[endpoint.address] = error
                    _failed_at[endpoint.address] = time.monotonic()
        causes = "".join(f"\n{address}: {error}" for address, error in errors.items())
        raise UnavailableError(f"every server has failed:{causes}")


def _failed_recently(address: str) -> bool:
    return address in _failed_at and time.monotonic() - _failed_at[address] < _AVOID_SECONDS


class ReplayBuffer:
    """Keeps the messages of an iterator, so that they can be sent again. It spills to disk."""

    def __init__(self, messages: Iterator[bytes]) -> None:
        self._messages = messages
        folder = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0]
        self._file = tempfile.SpooledTemporaryFile(  # noqa: SIM115
            _MEMORY_BYTES, dir=folder if os.path.isdir(folder) else None
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def is_empty(self) -> bool:
        return next(iter(self), None) is None

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        while length := self._file.read(_LENGTH_BYTES):
            yield self._file.read(int.from_bytes(length))
        for message in self._messages:
            self._file.write(len(message).to_bytes(_LENGTH_BYTES))
            self._file.write(message)
            yield message
