"""What can go wrong."""

from collections.abc import Mapping

import grpc
import pyarrow as pa

from gpuagg._api import Message


class Error(Exception):
    """The base of every error that gpuagg raises.

    Attributes:
        code: The name of the gRPC status code, such as "OUT_OF_RANGE".
        position: The character of the SQL that the error is about, counted from 1.
        is_transient: Whether the same call may succeed later.
    """

    code = "INTERNAL"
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


class DataError(Error):
    """The input cannot be read, or a value is out of range.

    Attributes:
        column: The input column at fault, where the client knows it.
    """

    code = "INVALID_ARGUMENT"
    column: str | None = None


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


class TableExistsError(Error):
    """A resident table already has that name."""

    code = "ALREADY_EXISTS"


class LimitError(Error):
    """The request is past one of the server's limits, or the server is too busy."""

    code = "RESOURCE_EXHAUSTED"


class AccessError(Error):
    """The token is missing, unknown or read-only."""

    code = "UNAUTHENTICATED"


class OptionError(Error, ValueError):
    """An argument or an environment variable is unfit. Nothing has been sent."""

    code = "INVALID_ARGUMENT"


class UnavailableError(Error, ConnectionError):
    """The server cannot be reached or started, or its device failed."""

    code = "UNAVAILABLE"
    is_transient = True


class DeadlineError(Error, TimeoutError):
    """The timeout has passed."""

    code = "DEADLINE_EXCEEDED"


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


def error_with_code(code: str, message: str) -> Error:
    error = _CLASSES.get(code, Error)(message)
    error.code = code
    return error


def decode_error(message: Message) -> Error:
    error = error_with_code(_CODE_NAMES.get(message.code, "UNKNOWN"), message.message)
    error.position = message.sql_position or None
    error.is_transient |= message.is_transient
    return error


def column_error(column: str, problem: str) -> DataError:
    error = DataError(f'column "{column}": {problem}')
    error.column = column
    return error


def closed_error() -> Error:
    return error_with_code("CANCELLED", "the client is closed")


def deadline_error() -> Error:
    return DeadlineError("the call ran past its timeout")
