"""A watch on the level of one signal, at one time scale.

The signal is smoothed over `span` rows and compared with a slow baseline. That deviation is judged against its own past
alone, so noise, seasons and drift each widen the threshold by just what they contribute. The threshold is a Student
quantile, whose degrees of freedom count the independent stretches seen so far: a channel that wanders must be known
for much longer than a steady one before anything surprises it. It also stays clear of the largest past deviation,
since real signals have heavier tails than any formula.
"""

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.monitor.cells import cells

SIGMAS = 5.3  # The threshold for a signal that is known perfectly.
PEAK_MARGIN = 2.0
MEMORY = 8000.0  # Rows over which habits fade.
PEAK_MEMORY = 4 * MEMORY  # What a channel does once in a week of minutes must still be known the next time.
BASELINE = 256.0  # Rows in the baseline, or BASELINE_SPANS spans if that is more.
BASELINE_SPANS = 16.0
TREND_GAIN = 0.15  # Holt's smoothing, kept under the 0.25 at which it would overshoot.
TREND_ROWS = 64.0  # A trend is never learned faster than from so many rows, or early noise would linger in it.
STRETCH = 2.5  # Spans in one independent stretch of smoothed white noise.
SETTLING = 4.0  # Spans until the smoothing has forgotten its start.
BLOCK = 32.0  # Habits are learned one block late, so that the onset of a fault is never among them.
DOUBT = 96.0  # Rows for which learning waits while the level is far out, but not past the threshold.
CLOSE_SHARE = 0.6  # Of the threshold: the hysteresis.
REMNANT = 0.15  # A deviation that has shrunk to this share of its mean is over, as machines seldom return exactly.
COOLING = 1500.0  # Rows after an episode in which the level may go on returning, as a temperature does.
AFTERMATH = 200.0  # The first of those, in which it may overshoot too.
CALM = 16.0  # Rows within those bounds that lower the flag, on top of two spans.


def watches(channels: int, spans: tuple[float, ...]) -> Array:
    """(channels, spans). `new_` and `old_` are the sums of the two blocks that are not yet habits.

    `raised` counts the rows since the flag went up, on which `side` of the baseline that was its `home` then. `drift`
    is where the trend would have led since.
    """
    smoothing = dict.fromkeys(("span", "age", "inner", "level", "baseline", "trend", "drift", "weight"), 0)
    habits = dict.fromkeys(("known", "square", "slope", "peak"), 0)
    blocks = {f"{block}_{name}": 0 for block in ("new", "old") for name in ("rows", "square", "slope", "peak")}
    flag = dict.fromkeys(("doubt", "raised", "side", "home", "calm", "mean_excess", "largest", "since"), 0)
    array = cells((channels, len(spans)), threshold=np.inf, **smoothing, **habits, **blocks, **flag)
    array["span"] = spans
    return array


@kernel
def follow(watch: np.record, value: float, learning: bool, step: int) -> float:
    """Take a value, and return the deviation of the level from the baseline; 0 while the smoothing settles."""
    watch.age += 1
    if watch.age == 1:
        watch.inner = watch.level = value
    rate, before = max(1 / watch.span, 2 / (watch.age + 1)), watch.level
    watch.inner += rate * (value - watch.inner)
    watch.level += rate * (watch.inner - watch.level)
    if watch.age <= SETTLING * watch.span:
        if watch.age == SETTLING * watch.span and not (watch.weight and within(watch, watch.level - watch.baseline)):
            watch.baseline, watch.weight = watch.level, max(watch.weight, 2 * watch.span)
        watch.since = step
        return 0.0
    deviation = watch.level - watch.baseline
    if not learning:
        watch.drift += watch.trend
        return deviation
    if watch.age >= COOLING:
        watch.side = 0
    if watch.side and not within(watch, deviation):
        homeward = abs(watch.level - watch.home) < abs(watch.baseline - watch.home)
        if homeward or (deviation * watch.side < 0 and watch.age < AFTERMATH):
            watch.baseline, deviation = watch.level, 0.0
    if within(watch, deviation):
        watch.since, watch.doubt = step, max(watch.doubt - 1, 0)
    else:
        watch.doubt = min(watch.doubt + 1, 2 * DOUBT)
    if watch.since == step or watch.doubt > DOUBT:
        watch.weight = min(watch.weight + 0.5, _baseline_rows(watch))  # While young, the newer half of the rows.
        watch.baseline += deviation / watch.weight
        watch.trend += deviation * TREND_GAIN / max(watch.weight, TREND_ROWS) ** 2
    watch.baseline += watch.trend
    _learn(watch, deviation, watch.level - before)
    return deviation


@kernel
def within(watch: np.record, deviation: float) -> bool:
    return abs(deviation) <= CLOSE_SHARE * watch.threshold


@kernel
def restart(watch: np.record) -> None:
    """Lower the flag and smooth afresh. The baseline is kept if the level turns out to be near it."""
    watch.age = watch.raised = watch.drift = 0
    discard(watch)


@kernel
def discard(watch: np.record) -> None:
    """Drop what was about to become habit."""
    watch.new_rows = watch.new_square = watch.new_slope = watch.new_peak = 0
    watch.old_rows = watch.old_square = watch.old_slope = watch.old_peak = 0


@kernel
def lift(watch: np.record, deviation: float) -> None:
    watch.raised, watch.calm, watch.side, watch.mean_excess = 1, 0, np.sign(deviation), abs(deviation)
    watch.home = watch.baseline


@kernel
def excess(watch: np.record, level: float) -> float:
    """The distance from normal, which is anywhere from the frozen baseline to where its trend would have led."""
    deviation = level - watch.baseline
    return max(deviation - max(watch.drift, 0.0), min(watch.drift, 0.0) - deviation, 0.0)


@kernel
def has_recovered(watch: np.record, deviation: float, floor: float, jump: float) -> bool:
    """Follow a raised flag for one row. However wide the threshold, a clear `jump` must be half undone."""
    size, threshold = excess(watch, watch.level), max(watch.threshold, floor)
    watch.raised += 1
    watch.mean_excess += (size - watch.mean_excess) / watch.raised
    near = threshold * (CLOSE_SHARE if deviation * watch.side > 0 else 1)
    near = min(near, abs(jump) / 2) if resolves(watch, jump) else near
    watch.calm = watch.calm + 1 if size < max(near, REMNANT * watch.mean_excess) else 0
    return watch.calm >= CALM + 2 * watch.span


@kernel
def wanders(watch: np.record) -> bool:
    """Whether the deviation is mostly slow movement, not smoothed noise."""
    return watch.square > 4 * watch.span**2 * watch.slope


@kernel
def resolves(watch: np.record, change: float) -> bool:
    """Whether a change of this size stands out from the usual deviations."""
    return watch.known > BASELINE_SPANS * watch.span and abs(change) > 4 * np.sqrt(watch.square)


@kernel
def tolerate(watch: np.record, deviation: float) -> None:
    """Count a deviation of this size as a habit from now on."""
    watch.peak = max(watch.peak, deviation)
    watch.threshold = max(watch.threshold, PEAK_MARGIN * watch.peak)


@kernel
def median(a: float, b: float, c: float, d: float, e: float) -> float:
    low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    return max(min(low, high), min(max(low, high), e))


@kernel
def _baseline_rows(watch: np.record) -> float:
    return max(BASELINE, BASELINE_SPANS * watch.span)


@kernel
def _learn(watch: np.record, deviation: float, slope: float) -> None:
    watch.new_rows += 1
    watch.new_square += deviation**2
    watch.new_slope += slope**2
    watch.new_peak = max(watch.new_peak, abs(deviation))
    doubtful = 0 < watch.doubt <= DOUBT
    if watch.new_rows < (2 * DOUBT if doubtful else max(BLOCK, 2 * watch.span)):
        return
    if watch.old_rows:
        watch.known = min(watch.known + watch.old_rows, MEMORY)
        watch.square += (watch.old_square - watch.old_rows * watch.square) / watch.known
        watch.slope += (watch.old_slope - watch.old_rows * watch.slope) / watch.known
        watch.peak = max(watch.old_peak, watch.peak * (1 - watch.old_rows / PEAK_MEMORY))
        watch.threshold = _threshold(watch)
    watch.old_rows, watch.old_square = watch.new_rows, watch.new_square
    watch.old_slope, watch.old_peak = watch.new_slope, watch.new_peak
    watch.new_rows = watch.new_square = watch.new_slope = watch.new_peak = 0


@kernel
def _threshold(watch: np.record) -> float:
    # For smoothed white noise, the deviation is `span` times its slope. A slower signal has longer stretches.
    slowness = max(watch.square / (watch.span**2 * watch.slope), 1.0) if watch.slope > 0 else 1.0
    freedom = watch.known / min(STRETCH * watch.span * slowness, _baseline_rows(watch))
    student = np.sqrt(freedom * np.expm1(min(SIGMAS**2 / freedom, 40.0)))
    return max(student * np.sqrt(watch.square), PEAK_MARGIN * watch.peak)
