"""The scripts and styles that the report and the live page share."""

from importlib.util import find_spec
from pathlib import Path

STATIC = Path(__file__).parent / "static"


def plotly_script() -> Path:
    """The copy of plotly.js that ships in the Python package, which is not imported for it."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ValueError('charts need Plotly: run `pip install ".[charts]"` in a clone of streamforecast')
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"
