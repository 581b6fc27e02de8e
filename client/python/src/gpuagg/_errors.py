"""The exceptions that gpuagg raises, and how the server's errors become them."""

from collections.abc import Mapping

import grpc
import pyarrow as pa

from gpuagg._api import Message


class Error(Exception):
    """The base of every error that gpuagg raises.

    Attributes:
        code: The name of the gRPC status code, such as "OUT_OF_RANGE".
        sqlstate: PostgreSQL's five-character code, such as "22012" for a division by zero.
        position: The character of the SQL that the error is about, counted from 1.
        is_transient: Whether the same call may succeed later.
    """

    code = "INTERNAL"
    sqlstate = "XX000"
    position: int | None = None
    is_transient = False

    # Tracebacks and pickles use the public names.
    __module__ = "gpuagg"

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.__module__ = "gpuagg"


class QueryError(Error):
    """The SQL, a parameter or a request is wrong, or is not supported."""

    code = "INVALID_ARGUMENT"
    sqlstate = "22023"


class DataError(Error):
    """The input cannot be read, or a value is out of range.

    Attributes:
        column: The input column at fault, where the client knows it.
    """

    code = "INVALID_ARGUMENT"
    sqlstate = "22000"
    column: str | None = None
    # Whether the message advises declaring the column's type.
    _suggests_type = False


class CallsError(Error):
    """Some calls of `query_many` failed.

    Attributes:
        errors: The error of each call that failed, by its index.
        result: The rows of the other calls.
    """

    errors: Mapping[int, Error]
    result: pa.Table


class TableNotFoundError(Error):
    """No resident table has that name. Tables are gone when their server restarts."""

    code = "NOT_FOUND"
    sqlstate = "42P01"


class TableExistsError(Error):
    """A resident table already has that name."""

    code = "ALREADY_EXISTS"
    sqlstate = "42P07"


class LimitError(Error):
    """The request is past one of the server's limits, or the server is too busy."""

    code = "RESOURCE_EXHAUSTED"
    sqlstate = "54000"


class AccessError(Error):
    """The token is missing, unknown or read-only."""

    code = "UNAUTHENTICATED"
    sqlstate = "28000"


class OptionError(Error, ValueError):
    """An argument or an environment variable is invalid. Nothing has been sent."""

    code = "INVALID_ARGUMENT"
    sqlstate = "22023"


class UnavailableError(Error, ConnectionError):
    """The server cannot be reached or started, or its device failed."""

    code = "UNAVAILABLE"
    sqlstate = "08006"
    is_transient = True


class DeadlineError(Error, TimeoutError):
    """The timeout has passed."""

    code = "DEADLINE_EXCEEDED"
    sqlstate = "57014"


_CODE_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}
_CLASSES: dict[str, type[Error]] = {
    "INVALID_ARGUMENT": QueryError,
    "UNIMPLEMENTED": QueryError,
    "OUT_OF_RANGE": DataError,
    "NOT_FOUND": TableNotFoundError,
    "ALREADY_EXISTS": TableExistsError,
    "RESOURCE_EXHAUSTED": LimitError,
    "UNAUTHENTICATED": AccessError,
    "PERMISSION_DENIED": AccessError,
    "UNAVAILABLE": UnavailableError,
    "DEADLINE_EXCEEDED": DeadlineError,
}
# For the codes whose class has the SQLSTATE of another code.
_SQLSTATES = {
    "UNIMPLEMENTED": "0A000",
    "OUT_OF_RANGE": "22003",
    "PERMISSION_DENIED": "42501",
    "FAILED_PRECONDITION": "55000",
    "CANCELLED": "57014",
}


def error_with_code(code: str, message: str) -> Error:
    error = _CLASSES.get(code, Error)(message)
    error.code = code
    error.sqlstate = _SQLSTATES.get(code, error.sqlstate)
    return error


def decode_error(message: Message) -> Error:
    error = error_with_code(_CODE_NAMES.get(message.code, "UNKNOWN"), message.message)
    error.sqlstate = message.sql_state or error.sqlstate
    error.position = message.sql_position or None
    error.is_transient |= message.is_transient
    return error


def column_error(column: str, problem: str, *, suggests_type: bool = False) -> DataError:
    error = DataError(f'column "{column}": {problem}')
    error.column = column
    error._suggests_type = suggests_type
    return error


def closed_error() -> Error:
    return error_with_code("CANCELLED", "the client is closed")


def deadline_error() -> Error:
    return DeadlineError("the call ran past its timeout")
