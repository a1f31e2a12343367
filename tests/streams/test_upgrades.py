"""Streams that version 1 of the pipeline saved in the middle of a step. Their models were left out, to save space."""

from pathlib import Path

import pytest
from streamforecast_connectors.reading import Reading

from streamforecast.core import archive
from streamforecast.streams import Pipeline

MIDNIGHT = 1_772_409_600


@pytest.mark.parametrize(
    ("name", "timed", "readings", "number", "time"),
    [
        ("hourly", True, range(121_036, 140_000, 300), 34, 122_400),
        ("on_change", True, range(97_400, 99_000, 170), 521, 97_200),
        ("untimed", False, range(24_078, 25_000, 60), 401, 24_078),
        ("joined", False, range(12_047, 13_000, 30), 213, 12_047),
    ],
)
def test_steps_go_on_from_the_last_row_with_none_added_or_lost(name, timed, readings, number, time):
    state = archive.loads((Path(__file__).parent / "version_1" / f"{name}.state").read_bytes())
    assembler, rows = Pipeline.from_state(state).assembler, []
    for index, second in enumerate(readings, 1):
        values = {assembler.channels[index % len(assembler.channels)]: 1.0}
        rows += assembler.take(Reading("s", values, MIDNIGHT + second if timed else None), MIDNIGHT + second)
    assert [row.number for row in rows[:4]] == list(range(number, number + 4))
    expected = [time + step * assembler.period for step in range(4)]
    assert [row.time - MIDNIGHT for row in rows[:4]] == pytest.approx(expected, abs=1)
