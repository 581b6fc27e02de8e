"""The messages of gpuagg.v1, from the descriptors that the build makes of the .proto files."""

from collections.abc import Sequence
from importlib import resources
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message: TypeAlias = Any
# Bytes, or an Arrow buffer.
Part: TypeAlias = Any

# A separate pool cannot clash with code that the program generates from the same files.
_pool: Any = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString(
    resources.files("gpuagg").joinpath("_api.binpb").read_bytes()
).file:
    _pool.AddSerializedFile(_file.SerializeToString())


def _message(name: str) -> Any:
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"gpuagg.v1.{name}"))


def constant(enum: str, name: str) -> int:
    return int(_pool.FindEnumTypeByName(f"gpuagg.v1.{enum}").values_by_name[name].number)


AggregateManyReply = _message("AggregateManyReply")
AggregateManyRequest = _message("AggregateManyRequest")
AggregateReply = _message("AggregateReply")
AggregateRequest = _message("AggregateRequest")
AggregateScanRequest = _message("AggregateScanRequest")
Batch = _message("Batch")
Calls = _message("Calls")
Column = _message("Column")
DescribeReply = _message("DescribeReply")
DescribeRequest = _message("DescribeRequest")
Dictionary = _message("Dictionary")
DropTableRequest = _message("DropTableRequest")
Error = _message("Error")
GetStatusReply = _message("GetStatusReply")
ListTablesReply = _message("ListTablesReply")
PutTableRequest = _message("PutTableRequest")
ScanQuery = _message("ScanQuery")
Table = _message("Table")

FORM_ARROW = constant("ResultForm", "RESULT_FORM_ARROW")
FORM_PARTIAL_STATES = constant("ResultForm", "RESULT_FORM_PARTIAL_STATES")

_BYTES = [bytes([value]) for value in range(256)]


def _varint(value: int) -> bytes:
    if value < 0x80:
        return _BYTES[value]
    return _BYTES[value & 0x7F | 0x80] + _varint(value >> 7)


class FieldEncoder:
    """Writes one field of a message around parts that are already encoded.

    Encoded fields may be joined in any order. Rows travel this way since a message object would
    copy them three more times.
    """

    def __init__(self, message: Any, field: str) -> None:
        length_delimited = 2
        self._tag = _varint(message.DESCRIPTOR.fields_by_name[field].number << 3 | length_delimited)

    def __call__(self, parts: Sequence[Part]) -> list[Part]:
        return [self._tag + _varint(sum(map(len, parts))), *parts]
