"""The scripts and styles that the report and the live page share."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from streamforecast.extras import require_extra

STATIC = Path(__file__).parent / "static"


def plotly_script() -> Path:
    """The copy of plotly.js that ships in the Python package, which is not imported for it."""
    require_extra("charts")
    spec: Any = find_spec("plotly")
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"
