"""The fields of a payload that we use, declared for the protobuf library. It passes over all others."""

import functools
import zlib
from typing import Any

from ..record import MAX_PAYLOAD_BYTES, Unreadable
from .topics import NAMESPACE

MALFORMED = "malformed Sparkplug B"
BOOLEAN = 11
_COMPRESSED = b"SPBV1.0_COMPRESSED"
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS

# Number, name and type. A type in brackets is repeated, and the fields named *_value exclude each other.
# Text is declared as bytes, since the library does not check it in this version of the wire format.
_MESSAGES = {
    "Payload": [
        (1, "timestamp", "uint64"),
        (2, "metrics", "[Metric]"),
        (3, "seq", "uint64"),
        (4, "uuid", "bytes"),
        (5, "body", "bytes"),
    ],
    "Metric": [
        (1, "name", "bytes"),
        (2, "alias", "uint64"),
        (3, "timestamp", "uint64"),
        (4, "datatype", "uint32"),
        (5, "is_historical", "bool"),
        (7, "is_null", "bool"),
        (9, "properties", "Properties"),
        (10, "int_value", "uint32"),
        (11, "long_value", "uint64"),
        (12, "float_value", "float"),
        (13, "double_value", "double"),
        (14, "boolean_value", "bool"),
        (15, "string_value", "bytes"),
        (18, "template_value", "Template"),
    ],
    "Template": [(2, "metrics", "[Metric]"), (5, "is_definition", "bool")],
    "Properties": [(1, "keys", "[bytes]"), (2, "values", "[Property]")],
    "Property": [(3, "int_value", "uint32"), (8, "string_value", "bytes")],
}


def parse(data: bytes) -> Any:
    payload = _parse(data)
    if payload.uuid == _COMPRESSED:
        inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
        try:
            body = inflater.decompress(payload.body, MAX_PAYLOAD_BYTES)
        except zlib.error:
            raise Unreadable(MALFORMED) from None
        if not inflater.eof:
            raise Unreadable(f"compressed Sparkplug B that is cut short, or larger than {MAX_PAYLOAD_BYTES >> 20} MiB")
        payload = _parse(body)
    return payload


def rebirth_request(node: str, now: float) -> tuple[str, bytes]:
    """The topic and the payload that ask `GROUP/NODE` to send its births again."""
    group, name = node.split("/")
    payload = _payload_class()(timestamp=int(now * 1000))
    payload.metrics.add(name=b"Node Control/Rebirth", timestamp=payload.timestamp, datatype=BOOLEAN, boolean_value=True)
    return f"{NAMESPACE}/{group}/NCMD/{name}", payload.SerializeToString()


def _parse(data: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return _payload_class().FromString(data)
    except DecodeError:
        raise Unreadable(MALFORMED) from None


@functools.cache
def _payload_class() -> Any:
    from google.protobuf import descriptor_pb2, message_factory

    Field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug", syntax="proto2")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, name, declared in fields:
            field = message.field.add(name=name, number=number)
            field.label = Field.LABEL_REPEATED if declared.startswith("[") else Field.LABEL_OPTIONAL
            if (kind := declared.strip("[]")) in _MESSAGES:
                field.type, field.type_name = Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = Field.Type.Value(f"TYPE_{kind.upper()}")
            if name.endswith("_value"):
                field.oneof_index = 0
        if any(field.HasField("oneof_index") for field in message.field):
            message.oneof_decl.add(name="value")
    return message_factory.GetMessages([file])["Payload"]
