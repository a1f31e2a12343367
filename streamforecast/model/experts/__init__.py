"""The table of experts."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.settings import check_choice

Factory = Callable[[Setup], Expert]

# Name to "module:factory" in this package. A module is imported only if its expert is used.
EXPERTS = {
    "last": "last:Last",
}
DEFAULTS = [
    "last",
]


def resolve(choice: Any) -> tuple[str, Factory]:
    """The name and factory of an expert that is given by name, as an `Expert` subclass, or as a river regressor."""
    if isinstance(choice, str):
        check_choice("expert", choice, EXPERTS)
        return choice, resolve_name(f"{__name__}.{EXPERTS[choice]}")
    if isinstance(choice, type) and issubclass(choice, Expert):
        return choice.__name__, choice
    raise TypeError(f"an expert is a name, a subclass of Expert or a river regressor, not {choice!r}")
