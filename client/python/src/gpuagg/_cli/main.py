"""Runs query and load."""

import os
import shutil
import signal
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import pyarrow as pa

from gpuagg._cli import arguments, output
from gpuagg._cli.progress import ProgressBar
from gpuagg._cli.terminal import point_at, print_diagnostic
from gpuagg._client import Client, connect
from gpuagg._errors import DataError, Error, TableNotFoundError, UnavailableError
from gpuagg._files import Files
from gpuagg._load import Mode, Range
from gpuagg._replies import Execution, TableInfo

_DEFAULT_ADDRESS = "127.0.0.1:50051"
_FAILURE_STATUS = 1
_CONNECTION_FLAGS = (
    *("tls", "tls_ca", "tls_cert", "tls_key", "tls_server_name"),
    *("token_file", "insecure"),
)


def main(words: Sequence[str]) -> int:
    # Ctrl-C ends the process at once. A private server and its folder go with it, however it ends.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    flags = arguments.parse(words)
    try:
        with ExitStack() as cleanup:
            files = _open_files(flags.files, cleanup)
            (_query if flags.command == "query" else _load)(flags, files)
    except Error as error:
        if isinstance(error, DataError) and error._suggests_type:
            error.add_note(f"To declare it, give --type '{error.column}=TYPE'.")
        print_diagnostic("error", "\n".join([str(error), *getattr(error, "__notes__", ())]))
        return _FAILURE_STATUS
    return 0


def _open_files(names: Sequence[str], cleanup: ExitStack) -> Files | None:
    if not names:
        return None
    files = Files([_seekable(name, cleanup) for name in names], names)
    # A file that cannot be read is reported before a server is started for it.
    _ = files.names
    return files


def _seekable(name: str, cleanup: ExitStack) -> str:
    """Parquet is read from its end, so a pipe is copied to a file that has no name to clean up."""
    if name != "-" and (os.path.isfile(name) or os.path.isdir(name)):
        return name
    try:
        with open(0 if name == "-" else name, "rb", closefd=name != "-") as pipe:
            copy = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(pipe, copy)
            copy.flush()
    except OSError as error:
        raise DataError(f"cannot read {name}: {error.strerror}") from None
    return f"/dev/fd/{copy.fileno()}"


def _connect(
    flags: Namespace, fallback: str | None, on_execution: Callable[[Execution], None] | None = None
) -> Client:
    options: Any = {name: getattr(flags, name) for name in _CONNECTION_FLAGS}
    address = flags.server or os.environ.get("GPUAGG_SERVER") or fallback
    return connect(address, on_execution=on_execution, **options)


def _query(flags: Namespace, files: Files | None) -> None:
    executions: list[Execution] = []
    try:
        with _connect(flags, None if files else _DEFAULT_ADDRESS, executions.append) as client:
            start = time.monotonic()
            with ProgressBar(files):
                result = client.query(
                    flags.sql, files, flags.param, types=dict(flags.type), time_zone=flags.time_zone
                )
            seconds = time.monotonic() - start
    except Error as error:
        if error.position:
            error.add_note(point_at(flags.sql, error.position))
        if not files and isinstance(error, TableNotFoundError | UnavailableError):
            error.add_note("To query a file, name it after the SQL; - is standard input.")
        raise
    _print(result, flags)
    if flags.stats:
        _print_stats(executions[-1], seconds)


def _print_stats(execution: Execution, seconds: float) -> None:
    print_diagnostic(
        "stats",
        f"{seconds:.3f} s on {execution.device or 'no device'}; launches: {execution.launches}, "
        f"queue: {execution.queue_seconds * 1e3:.3f} ms, "
        f"kernel: {execution.kernel_seconds * 1e3:.3f} ms",
    )


def _load(flags: Namespace, files: Files | None) -> None:
    mode: Mode = "append" if flags.append else "replace"
    if flags.replace_range is not None:
        mode = Range(flags.replace_range, flags.start, flags.end)
    start = time.monotonic()
    with _connect(flags, _DEFAULT_ADDRESS) as client, ProgressBar(files):
        table = client.load(
            flags.table,
            files,
            mode=mode,
            types=dict(flags.type),
            order_by=flags.order_by,
            put_id=flags.put_id,
        )
    if flags.stats:
        print_diagnostic("stats", f"loaded in {time.monotonic() - start:.3f} s")
    _print(_listing(table), flags)


def _listing(table: TableInfo) -> pa.Table:
    """The table's line of `gpuagg tables`."""
    row = {
        "name": table.name,
        "rows": table.rows,
        "device_rows": table.device_rows,
        "bytes": table.host_bytes,
        "version": table.version,
        "put_time": table.put_time,
        "columns": ", ".join(f"{name} {sql_type}" for name, sql_type in table.columns.items()),
        "order_by": ", ".join(table.order_by),
        "runs": table.runs,
    }
    return pa.Table.from_pylist([row])


def _print(table: pa.Table, flags: Namespace) -> None:
    on_terminal = os.isatty(1)
    lines: Iterable[str]
    match flags.format or ("table" if on_terminal else "csv"):
        case "table":
            lines = output.table_lines(table)
        case "json":
            lines = output.json_lines(table)
        case _:
            lines = output.csv_lines(
                table, on_terminal=on_terminal, escapes_formulas=flags.escape_formulas
            )
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        with open(1, "w", encoding="utf-8", newline="", closefd=False) as stream:
            stream.writelines(lines)
    except OSError as error:
        raise Error(f"cannot write the result: {error.strerror}") from None
