"""Fails if what a model learns or forecasts changes while LEARNED_VERSION stays: stored models would misread it.

After raising LEARNED_VERSION, renew the record with `python -m tests.model.test_learned_version`.
"""

import hashlib
import json
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from streamforecast.model.experts import DEFAULTS, EXPERTS
from streamforecast.model.forecaster import LEARNED_VERSION
from tests.model.signals import model_for, waves

RECORD = Path(__file__).with_name("learned_version.json")
RENEW = "python -m tests.model.test_learned_version"
HORIZON = 6
# Processors round differently. The shared networks amplify that, by up to 6e-4 between AVX2 and plain x86-64.
TOLERANCE = 3e-3


def layout(state):
    if isinstance(state, dict):
        return {name: layout(value) for name, value in state.items()}
    return [state.dtype.name, state.shape] if isinstance(state, np.ndarray) else None


def fingerprint():
    """The learned arrays' names and shapes, and the mean size of each expert's errors and of the intervals."""
    values = waves(500, 3, noise=0.1)
    values[:, 2] = np.maximum(values[:, 2] + values[:, 0], 0)
    rows = values.copy()
    rows[100, 0], rows[200:210, 1] = 500, np.nan
    experts = [*DEFAULTS, *(name for name in EXPERTS if name not in DEFAULTS)]
    # Filling gaps with forecasts would feed rounding back into the inputs.
    model = model_for(
        rows, HORIZON, experts=experts, fill="previous", period="1h", start=datetime(2026, 1, 5, tzinfo=UTC)
    )
    errors = []
    for t, row in enumerate(rows[:-HORIZON]):
        forecast, truth = model.update(row), values[t + 1 : t + 1 + HORIZON]
        paths = {"point": forecast.point, "lower": forecast.lower, "upper": forecast.upper, **forecast.experts}
        errors.append([np.minimum(abs(path - truth), 3).mean() for path in paths.values()])
    shapes = json.dumps(layout(model.state()["learned"]), sort_keys=True)
    means = dict(zip(paths, np.mean(errors, 0).round(6).tolist(), strict=True))
    return {"version": LEARNED_VERSION, "layout": hashlib.sha256(shapes.encode()).hexdigest()[:16], **means}


def test_forecasts_change_only_with_the_learned_version():
    recorded = json.loads(RECORD.read_text())
    assert recorded["version"] == LEARNED_VERSION, f"renew the record: {RENEW}"
    present, advice = fingerprint(), f"raise LEARNED_VERSION, then: {RENEW}"
    assert present.pop("layout") == recorded.pop("layout"), advice
    assert present == pytest.approx(recorded, rel=TOLERANCE), advice


if __name__ == "__main__":
    if RECORD.exists() and json.loads(RECORD.read_text())["version"] >= LEARNED_VERSION:
        sys.exit("Raise LEARNED_VERSION in streamforecast/model/forecaster.py first.")
    RECORD.write_text(json.dumps(fingerprint(), indent=2) + "\n")
