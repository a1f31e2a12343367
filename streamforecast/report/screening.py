"""Holds rows back until the model has said which of their readings were glitches."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from streamforecast.core.kernel import Array
from streamforecast.streams import Pipeline, Step

Sentinels = Mapping[float, Mapping[str, int]]

DELAY = 40  # Rows. The model decides sooner than that.


class ScreenedRow(NamedTuple):
    """`values` are in the forecast's units, NaN if missing or a glitch. `misled` marks forecasts made from a glitch."""

    step: Step
    values: Array
    misled: Array


class GlitchFilter:
    """At the end of the input, the rows in `held` are still to be taken."""

    def __init__(self) -> None:
        self.held: deque[ScreenedRow] = deque()

    def add(self, step: Step) -> ScreenedRow | None:
        """Returns the earlier row that is now settled, if there is one."""
        for c in (retracted := step.forecast.retracted).nonzero()[0]:
            for earlier in self.held:
                if earlier.step.forecast.step >= step.forecast.step - retracted[c] and c < len(earlier.values):
                    earlier.values[c], earlier.misled[c] = np.nan, True
        self.held.append(ScreenedRow(step, step.report.observed.copy(), np.zeros(len(step.channels), bool)))
        return self.held.popleft() if len(self.held) > DELAY else None


def glitch_notes(pipeline: Pipeline, sentinels: Sentinels | None = None) -> Iterator[str]:
    """One note for each channel. It also names those of a file's `sentinels` that were left out."""
    error_values = pipeline.error_values
    for name, count in pipeline.glitch_counts.items():
        seen = [value for value, counts in (sentinels or {}).items() if 0 < counts.get(name, 0) <= count]
        codes = " and ".join(f"{value:.10g}" for value in sorted({*error_values.get(name, ()), *seen}))
        flags = " ".join(f"--missing {value:.10g}" for value in seen)
        readings = (
            "1 reading was left out as a glitch" if count == 1 else f"{count:,} readings were left out as glitches"
        )
        named = f"; it sends {codes} as an error value" if codes else ""
        yield f"{name}: {readings}{named}" + (f" (`{flags}` declares that)" if flags else "")
