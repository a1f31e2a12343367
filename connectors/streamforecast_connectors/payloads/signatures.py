"""Names for the formats that we do not read, so that a user learns what to convert."""

import re

_SIGNATURES = {
    "a JPEG image": rb"\xff\xd8\xff",
    "a PNG image": rb"\x89PNG",
    "UTF-16 text": rb"\xff\xfe|\xfe\xff|[ -~]\x00[ -~]\x00",
    "gzip": rb"\x1f\x8b",
    "zlib": rb"\x78[\x01\x9c\xda]",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    "Avro": rb"Obj\x01|\xc3\x01",
    "XML": rb"\s*<[?!A-Za-z]",
    "NMEA": rb"[$!][A-Z]{5},",
    "CBOR": rb"\xd9\xd9\xf7|[\xa1-\xb7\xbf][\x61-\x78]|[\x81-\x97][\xa1-\xa8][\x00-\x08\x20-\x25]",
    "MessagePack": rb"(?:[\x81-\x8f]|\xde..)[\xa1-\xbf\xd9]",
}
_PATTERNS = {name: re.compile(signature, re.DOTALL) for name, signature in _SIGNATURES.items()}


def name_format(payload: bytes) -> str | None:
    return next((name for name, pattern in _PATTERNS.items() if pattern.match(payload)), None)
