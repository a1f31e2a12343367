import subprocess
import sys
from collections import deque, namedtuple

import numpy as np

from streamforecast.core import archive
from streamforecast.core.state import Stateful

Sums = namedtuple("Sums", "count total rate")


class Everything(Stateful):
    def __init__(self, channels, nested=True):
        self.array = np.ones((channels, 2))
        self.cells = np.zeros(channels, [("low", float), ("high", float)])
        self.sums = Sums(np.zeros(channels, int), np.zeros(channels), rate=channels)
        self.count, self.name, self.time = 0, "", None
        self.by_name, self.names, self.latest, self.items = {}, set(), deque(maxlen=2), []
        self.part = Everything(channels, False) if nested else None
        self.tool, self._scratch = object(), np.zeros(1)


def test_every_kind_of_state_passes_through_an_archive_into_a_wider_twin():
    old, new = Everything(1), Everything(2)
    old.array[:], old.cells["high"], old.sums.total[:], old._scratch[:] = 2, 3, 4, 5
    old.count, old.name, old.time, old.part.count = np.int64(6), "pump", 7.5, np.float32(8)
    old.by_name, old.names, old.items = {"a": [1]}, {"b"}, [[2, None]]
    old.latest.extend([1, 2, 3])
    shared = new.by_name
    new.restore(archive.loads(archive.dumps(old.state())))
    assert (new.array.tolist(), new.cells["high"].tolist()) == ([[2, 2], [1, 1]], [3, 0])
    assert (new.sums.total.tolist(), new.sums.rate, new._scratch.item()) == ([4, 0], 2, 0)
    assert (new.count, new.name, new.time, new.part.count) == (6, "pump", 7.5, 8)
    assert (shared, new.names, new.items) == ({"a": [1]}, {"b"}, [[2, None]])
    assert (list(new.latest), new.latest.maxlen) == ([2, 3], 2)


def test_a_state_of_another_release_may_lack_some_keys_and_have_others():
    new = Everything(1)
    new.restore({"cells.low": np.array([4.0]), "cells.gone": np.zeros(1), "gone": 1})
    assert (new.cells.tolist(), new.count, hasattr(new, "gone")) == ([(4, 0)], 0, False)


def test_saving_state_needs_no_numba():
    code = "import sys, streamforecast.core.state, streamforecast.core.durations; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
