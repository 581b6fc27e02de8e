"""Converts between Arrow's intervals and durations, and the intervals of the wire.

On the wire an interval is two 64-bit words: its months and days, and then its microseconds. Arrow's
month_day_nano_interval differs only in having nanoseconds.
"""

import pyarrow as pa
import pyarrow.compute as pc

from gpuagg import _types
from gpuagg._errors import column_error

_DAY_MICROSECONDS = 86_400_000_000
_NANOSECONDS = 1000


def to_wire(array: pa.Array, may_round: bool) -> pa.Array:
    """Raises ArrowInvalid for a value that does not fit, or has nanoseconds unless `may_round`."""
    if pa.types.is_duration(array.type):
        is_safe = not may_round or array.type.unit != "ns"
        total = array.cast(pa.duration("us"), safe=is_safe).view(pa.int64())
        # Whole days and a time, as a difference of timestamps has.
        days = pc.divide(total, _DAY_MICROSECONDS)
        low = pc.multiply(days, 1 << 32)
        time = pc.subtract(total, pc.multiply(days, _DAY_MICROSECONDS))
    else:
        low, nanoseconds = _words(array)
        time = nanoseconds.view(pa.duration("ns")).cast(pa.duration("us"), safe=not may_round)
    return _joined(low, time, _types.wire_type(_types.INTERVAL))


def from_wire(array: pa.Array, name: str) -> pa.Array:
    low, microseconds = _words(array)
    try:
        nanoseconds = pc.multiply_checked(microseconds, _NANOSECONDS)
    except pa.ArrowInvalid:
        raise column_error(
            name,
            "Arrow's interval cannot hold a time of over 292 years; cast it to text, or extract "
            "its epoch",
        ) from None
    return _joined(low, nanoseconds, _types.result_type(_types.INTERVAL))


def _view(array: pa.Array, words: int) -> memoryview:
    """The array's values, as 64-bit words."""
    whole = memoryview(array.buffers()[1] or b"").cast("B")
    return whole[array.offset * 8 * words :][: len(array) * 8 * words].cast("q")


def _validity(array: pa.Array) -> pa.Buffer | None:
    return pa.concat_arrays([array.is_valid()]).buffers()[1] if array.null_count else None


def _words(array: pa.Array) -> list[pa.Array]:
    words, validity = _view(array, 2), _validity(array)
    buffers = (pa.py_buffer(words[i::2].tobytes()) for i in range(2))
    return [pa.Array.from_buffers(pa.int64(), len(array), [validity, b]) for b in buffers]


def _joined(low: pa.Array, high: pa.Array, kind: pa.DataType) -> pa.Array:
    values = bytearray(16 * len(low))
    if values:
        words = memoryview(values).cast("q")
        words[0::2], words[1::2] = _view(low, 1), _view(high, 1)
    return pa.Array.from_buffers(kind, len(low), [_validity(low), pa.py_buffer(values)])
