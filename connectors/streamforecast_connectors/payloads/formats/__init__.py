"""The payload formats, in the order in which they are tried.

A format is a function from the payload's text to its records. It returns None if the text is not in that format,
and raises `Unreadable` if it is but is malformed.
"""

from . import bare, delimited, influx, json_document, pairs, senml, telegraf

FORMATS = (
    senml.read,
    telegraf.read,
    json_document.read,
    bare.read,
    influx.read,
    pairs.read,
    delimited.read,
)
