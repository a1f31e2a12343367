"""The size of a snapshot, and the CPU time to rebuild its model from the stored rows. Takes about ten seconds."""

import time

from _live import START, signals
from streamforecast_connectors.reading import Reading

from streamforecast.core import archive
from streamforecast.daemon.storage.snapshots import find_model, take_snapshot
from streamforecast.streams import Pipeline, StreamSettings

CHANNELS, ROWS = 4, 8192

if __name__ == "__main__":
    pipeline = Pipeline("pump", StreamSettings())
    for step, row in enumerate(signals(ROWS, CHANNELS)):
        pipeline.take(Reading("pump", row, START + step), START + step)
    content = take_snapshot(pipeline.state(), []).content
    state, began = archive.loads(content), time.process_time()
    del find_model(state)[archive.LEARNED]
    Pipeline.from_state(state)
    seconds = time.process_time() - began
    print(f"for each channel: {len(content) / CHANNELS / 1e6:.2f} MB, rebuilt in {seconds / CHANNELS:.2f} s")
