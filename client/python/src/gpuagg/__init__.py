"""Exact SQL aggregates on a GPU, for anything that offers Arrow data.

>>> with gpuagg.connect() as client:
...     client.query("select region, sum(amount) from t group by 1", "sales.parquet")
"""

from gpuagg._async_client import AsyncClient, connect_async
from gpuagg._client import Client, connect
from gpuagg._errors import (
    AccessError,
    CallsError,
    DataError,
    DeadlineError,
    Error,
    LimitError,
    OptionError,
    QueryError,
    TableExistsError,
    TableNotFoundError,
    UnavailableError,
)
from gpuagg._load import Range
from gpuagg._replies import Description, Execution, TableInfo
from gpuagg._settings import Options

__version__ = "0.1.0"

__all__ = [
    "AccessError",
    "AsyncClient",
    "CallsError",
    "Client",
    "DataError",
    "DeadlineError",
    "Description",
    "Error",
    "Execution",
    "LimitError",
    "OptionError",
    "Options",
    "QueryError",
    "Range",
    "TableExistsError",
    "TableInfo",
    "TableNotFoundError",
    "UnavailableError",
    "connect",
    "connect_async",
]
