import io
import json
import zipfile

import numpy as np
import pytest

from streamforecast import Expert, Forecaster
from streamforecast.core import archive
from tests.model.signals import bands, model_for, waves

VALUES = waves(150)


@pytest.fixture
def model():
    model = model_for(VALUES, kinds={"c0": "angle"}, bounds={"c1": (None, 0.5)}, period=60)
    bands(model, VALUES[:60])
    model.skip(20)
    bands(model, VALUES[80:120])
    return model


def assert_goes_on_alike(loaded, model):
    assert (loaded.steps, loaded.steps_seen, loaded.period) == (120, 100, 60)
    np.testing.assert_array_equal(bands(loaded, VALUES[120:]), bands(model, VALUES[120:]))


def test_a_saved_model_resumes_exactly(model, tmp_path):
    model.save(tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert_goes_on_alike(Forecaster.load(tmp_path / "model"), model)


def test_other_internals_are_rebuilt_from_the_rows(model):
    state = model.state() | {"learned": {"internals": "of another release"}}
    assert_goes_on_alike(Forecaster.from_state(state), model)


def test_damage_to_what_was_learned_is_rebuilt_from_the_rows(model):
    data = bytearray(archive.dumps(model.state()))
    data[len(data) // 2] ^= 1
    state = archive.loads(bytes(data))
    assert "learned" not in state
    assert_goes_on_alike(Forecaster.from_state(state), model)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:200], lambda data: data.replace(b"c0", b"c9")])
def test_damage_to_the_records_is_refused(model, damage):
    with pytest.raises(archive.DamagedArchive):
        archive.loads(damage(archive.dumps(model.state())))


def test_a_newer_format_is_refused():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as newer:
        newer.writestr("state.json", json.dumps({"format": archive.FORMAT + 1}))
    with pytest.raises(archive.NewerFormat, match="upgrade"):
        archive.loads(buffer.getvalue())


class Counting(Expert):
    resumable = False
    _rows = 0

    def step(self, history, out):
        self._rows += 1
        out[:] = self._rows


def test_a_foreign_expert_is_asked_for_again_and_relearns():
    model = model_for(VALUES, experts=[Counting])
    bands(model, VALUES)
    with pytest.raises(ValueError, match="'Counting'"):
        Forecaster.from_state(model.state())
    assert Forecaster.from_state(model.state(), [Counting]).update([0, 0]).point[0, 0] == len(VALUES) + 1
