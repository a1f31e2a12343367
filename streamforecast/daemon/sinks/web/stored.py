"""Reads some channels of a stream's stored rows, and keeps them for the next request."""

from collections.abc import Sequence

import numpy as np

from streamforecast.daemon.sinks.web.series import Series, increases, merge
from streamforecast.daemon.storage.journal import Journal
from streamforecast.daemon.storage.rows import BlockKey, block_keys, stored_block
from streamforecast.daemon.workers.stream import Stream
from streamforecast.streams import Block
from streamforecast.streams.eras import Eras


class StoredChannels:
    """Each block is read once, and by itself, so a wide stream's other channels are never all in memory."""

    def __init__(self, journal: Journal, stream: Stream, channels: Sequence[str]) -> None:
        self._journal, self._stream, self._channels = journal, stream, channels
        self._blocks: dict[BlockKey, Block | None] = {}

    @property
    def rates(self) -> list[str]:
        """The counters that are forecast as their increase."""
        return [name for name in self._channels if self._stream.setup.settings.kinds.get(name) == "rate"]

    def series(self) -> Series | None:
        unsaved, known = self._stream.unsaved.blocks(), self._blocks
        self._blocks = {
            key: known[key] if key in known else self._choose(stored_block(self._journal, key))
            for key in block_keys(self._journal, self._stream.id)
        }
        series = merge(filter(None, [*self._blocks.values(), *map(self._choose, unsaved)]))
        return series and increases(series, [self._channels.index(name) for name in self.rates])

    def _choose(self, block: Block | None) -> Block | None:
        if block is None:
            return None
        eras = Eras(self._stream.setup.settings.rename)
        # An era that is not on record yet has the present names.
        eras.renames = [*map(dict, self._stream.last_known.renames), *eras.renames * (block.era + 1)]
        table = np.full((len(block.table), 2 + len(self._channels)), np.nan)
        table[:, :2] = block.table[:, :2]
        for column, stored in enumerate(block.channels, 2):
            if (name := eras.name_now(stored, block.era)) in self._channels:
                table[:, 2 + self._channels.index(name)] = block.table[:, column]
        return block._replace(channels=self._channels, table=table)
