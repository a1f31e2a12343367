"""One value alone: `21.5`, `61,5 °C`, `"7.25"`, `ON`, `unavailable`."""

from ...text.words import STATES
from ..record import BARE, Record
from ..values import read_quantity


def read(text: str) -> list[Record] | None:
    text = text.strip('"')
    if quantity := read_quantity(text):
        number, unit = quantity
        return [Record({BARE: number}, units={BARE: unit} if unit else {})]
    return [Record({BARE: text})] if text.lower() in STATES else None
