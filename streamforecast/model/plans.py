"""Plans as users give them, and a log of them as they were known."""

import io
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamforecast.core.kernel import Array, allocating_kernel, clip
from streamforecast.core.state import State

Plan = Sequence[Any] | Mapping[str, Any] | Array | None

LARGEST_INPUT = 1e30
BLOCK_BYTES = 32_768
MOST_BYTES = 64_000_000  # Past this, the oldest rows lose their plans.


@allocating_kernel
def single_precision(values: Array) -> Array:
    """Inputs are kept as float32, with NaN for infinities."""
    singles = np.empty(values.shape, np.float32)
    for i, value in enumerate(values.flat):
        singles.flat[i] = clip(value, LARGEST_INPUT) if np.isfinite(value) else np.nan
    return singles


def parse_plan(ahead: Any, inputs: tuple[str, ...], horizon: int) -> Array:
    """A new (horizon, inputs) array, with NaN for what is not known. Steps beyond the horizon are passed over."""
    plan = np.full((horizon, len(inputs)), np.nan)
    if ahead is None:
        pass
    elif hasattr(ahead, "keys") and getattr(ahead, "ndim", 2) == 2:  # A mapping or a DataFrame.
        for name in ahead.keys():  # noqa: SIM118
            if name not in inputs:
                raise ValueError(f"the plan has {name!r:.40}, and the inputs are: {', '.join(inputs) or 'none'}")
            column = _numbers(ahead[name])
            if column.ndim > 1:
                raise ValueError(f"the plan of {name!r} must be flat, with one number for each step")
            column = column[:horizon] if column.ndim else np.full(horizon, column)
            plan[: len(column), inputs.index(name)] = column
    elif (table := _numbers(ahead)).size:
        table = table[:, None] if table.ndim == 1 == len(inputs) else table
        if table.ndim != 2 or table.shape[1] != len(inputs):
            raise ValueError(f"a plan is (steps, {len(inputs)}), a column for each input; this has shape {table.shape}")
        plan[: len(table)] = table[:horizon]
    return single_precision(plan)


def _numbers(values: Any) -> Array:
    try:
        if isinstance(values, np.ma.MaskedArray):
            return np.ma.filled(values.astype(float), np.nan)
        return np.asarray(values.to_numpy(float, na_value=np.nan) if hasattr(values, "iloc") else values, float)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"a plan holds numbers, in rows of one length, and None or NaN for the unknown: {error}"
        ) from None


class PlanLog:
    """The plan that came with each step, as it was then.

    A plan mostly repeats the one before. So it is kept as the bits in which the two differ, once each step ahead has
    been given the place `step % horizon`, and those are deflated in blocks.
    """

    def __init__(self, horizon: int, inputs: int) -> None:
        self._entry = np.dtype([("step", "<i8"), ("change", "<u4", (horizon, inputs))])
        self._newest = np.zeros((horizon, inputs), np.uint32)
        self._blocks: deque[tuple[int, bytes]] = deque()  # With the last step of each.
        self._open, self._bytes = bytearray(), 0

    def append(self, step: int, plan: Array, oldest: int = 0) -> None:
        """`oldest` is the first step whose plan is still wanted."""
        split = -step % len(plan)
        bits = np.concatenate([plan[split:], plan[:split]]).view(np.uint32)
        self._open += step.to_bytes(8, "little") + (bits ^ self._newest).astype("<u4").tobytes()
        self._newest = bits
        if len(self._open) >= BLOCK_BYTES:
            self._blocks.append((step, zlib.compress(self._open, 4)))
            self._open, self._bytes = bytearray(), self._bytes + len(self._blocks[-1][1])
            while self._blocks[0][0] < oldest or self._bytes > MOST_BYTES:
                self._bytes -= len(self._blocks.popleft()[1])

    def __iter__(self) -> Iterator[tuple[int, Array]]:
        """Steps and their plans, oldest first."""
        bits = self._newest.copy()
        for entries in self._entries():
            bits ^= np.bitwise_xor.reduce(entries["change"])
        for entries in self._entries():
            for step, change in zip(entries["step"].tolist(), entries["change"], strict=True):
                bits ^= change
                yield step, np.roll(bits, -(step % len(bits)), axis=0).view(np.float32)

    def at(self, steps: Iterable[int]) -> Iterator[Array | None]:
        """The plan of each of these rising steps, or None."""
        entries, found, plan = iter(self), -1.0, None
        for step in steps:
            while found < step:
                found, plan = next(entries, (np.inf, None))
            yield plan if found == step else None

    def _entries(self) -> Iterator[Array]:
        for _, block in self._blocks:
            yield np.frombuffer(zlib.decompressobj().decompress(block, BLOCK_BYTES + self._entry.itemsize), self._entry)
        yield np.frombuffer(bytes(self._open), self._entry)

    def state(self) -> State:
        return {
            "newest": self._newest,
            "open": np.frombuffer(bytes(self._open), np.uint8),
            "blocks": np.frombuffer(b"".join(block for _, block in self._blocks), np.uint8),
            "index": np.array([(step, len(block)) for step, block in self._blocks], np.int64).reshape(-1, 2),
        }

    @classmethod
    def from_state(cls, state: State, horizon: int, inputs: int) -> "PlanLog":
        """Plans for another horizon, or for fewer inputs, are cut or padded."""
        log, blocks = cls(*state["newest"].shape), io.BytesIO(state["blocks"].tobytes())
        log._newest, log._open, log._bytes = state["newest"].copy(), bytearray(state["open"]), len(state["blocks"])
        log._blocks.extend((step, blocks.read(size)) for step, size in state["index"].tolist())
        if log._newest.shape == (horizon, inputs):
            return log
        resized = cls(horizon, inputs)
        for step, old in log:
            plan = np.full((horizon, inputs), np.nan, np.float32)
            plan[: len(old), : old.shape[1]] = old[:horizon]
            resized.append(step, plan)
        return resized
