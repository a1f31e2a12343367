"""A chart on the level of one signal, at one time scale.

The signal is smoothed over `span` rows and compared with a slow baseline. That deviation is judged against its own past
alone, so noise, seasons and drift each widen the threshold by just what they contribute. The threshold is a Student
quantile, whose degrees of freedom count the independent stretches seen so far: a channel that wanders must be known
for much longer than a steady one before anything surprises it. It also stays clear of the largest past deviation,
since real signals have heavier tails than any formula.
"""

import numpy as np

from streamforecast.core.kernel import Array, kernel
from streamforecast.monitor.detectors.base import records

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


def bank(channels: int, spans: tuple[float, ...]) -> Array:
    """(channels, spans). `new_` and `old_` are the sums of the two blocks that are not yet habits.

    `raised` counts the rows since the flag went up, on which `side` of the baseline that was its `home` then. `drift`
    is where the trend would have led since.
    """
    smoothing = dict.fromkeys(("span", "age", "inner", "level", "baseline", "trend", "drift", "weight"), 0)
    habits = dict.fromkeys(("known", "square", "slope", "peak"), 0)
    blocks = {f"{block}_{name}": 0 for block in ("new", "old") for name in ("rows", "square", "slope", "peak")}
    flag = dict.fromkeys(("doubt", "raised", "side", "home", "calm", "mean_excess", "largest", "since"), 0)
    array = records((channels, len(spans)), threshold=np.inf, **smoothing, **habits, **blocks, **flag)
    array["span"] = spans
    return array


@kernel
def follow(chart: np.record, value: float, learning: bool, step: int) -> float:
    """Take a value, and return the deviation of the level from the baseline; 0 while the smoothing settles."""
    chart.age += 1
    if chart.age == 1:
        chart.inner = chart.level = value
    rate, before = max(1 / chart.span, 2 / (chart.age + 1)), chart.level
    chart.inner += rate * (value - chart.inner)
    chart.level += rate * (chart.inner - chart.level)
    if chart.age <= SETTLING * chart.span:
        if chart.age == SETTLING * chart.span and not (chart.weight and within(chart, chart.level - chart.baseline)):
            chart.baseline, chart.weight = chart.level, max(chart.weight, 2 * chart.span)
        chart.since = step
        return 0.0
    deviation = chart.level - chart.baseline
    if not learning:
        chart.drift += chart.trend
        return deviation
    if chart.age >= COOLING:
        chart.side = 0
    if chart.side and not within(chart, deviation):
        homeward = abs(chart.level - chart.home) < abs(chart.baseline - chart.home)
        if homeward or (deviation * chart.side < 0 and chart.age < AFTERMATH):
            chart.baseline, deviation = chart.level, 0.0
    if within(chart, deviation):
        chart.since, chart.doubt = step, max(chart.doubt - 1, 0)
    else:
        chart.doubt = min(chart.doubt + 1, 2 * DOUBT)
    if chart.since == step or chart.doubt > DOUBT:
        chart.weight = min(chart.weight + 0.5, _baseline_rows(chart))  # While young, the newer half of the rows.
        chart.baseline += deviation / chart.weight
        chart.trend += deviation * TREND_GAIN / max(chart.weight, TREND_ROWS) ** 2
    chart.baseline += chart.trend
    _learn(chart, deviation, chart.level - before)
    return deviation


@kernel
def within(chart: np.record, deviation: float) -> bool:
    return abs(deviation) <= CLOSE_SHARE * chart.threshold


@kernel
def restart(chart: np.record) -> None:
    """Lower the flag and smooth afresh. The baseline is kept if the level turns out to be near it."""
    chart.age = chart.raised = chart.drift = 0
    discard(chart)


@kernel
def discard(chart: np.record) -> None:
    """Drop what was about to become habit."""
    chart.new_rows = chart.new_square = chart.new_slope = chart.new_peak = 0
    chart.old_rows = chart.old_square = chart.old_slope = chart.old_peak = 0


@kernel
def lift(chart: np.record, deviation: float) -> None:
    chart.raised, chart.calm, chart.side, chart.mean_excess = 1, 0, np.sign(deviation), abs(deviation)
    chart.home = chart.baseline


@kernel
def excess(chart: np.record, level: float) -> float:
    """The distance from normal, which is anywhere from the frozen baseline to where its trend would have led."""
    deviation = level - chart.baseline
    return max(deviation - max(chart.drift, 0.0), min(chart.drift, 0.0) - deviation, 0.0)


@kernel
def has_recovered(chart: np.record, deviation: float, floor: float, jump: float) -> bool:
    """Follow a raised flag for one row. However wide the threshold, a clear `jump` must be half undone."""
    size, threshold = excess(chart, chart.level), max(chart.threshold, floor)
    chart.raised += 1
    chart.mean_excess += (size - chart.mean_excess) / chart.raised
    near = threshold * (CLOSE_SHARE if deviation * chart.side > 0 else 1)
    near = min(near, abs(jump) / 2) if resolves(chart, jump) else near
    chart.calm = chart.calm + 1 if size < max(near, REMNANT * chart.mean_excess) else 0
    return chart.calm >= CALM + 2 * chart.span


@kernel
def wanders(chart: np.record) -> bool:
    """Whether the deviation is mostly slow movement, not smoothed noise."""
    return chart.square > 4 * chart.span**2 * chart.slope


@kernel
def resolves(chart: np.record, change: float) -> bool:
    """Whether a change of this size stands out from the usual deviations."""
    return chart.known > BASELINE_SPANS * chart.span and abs(change) > 4 * np.sqrt(chart.square)


@kernel
def tolerate(chart: np.record, deviation: float) -> None:
    """Count a deviation of this size as a habit from now on."""
    chart.peak = max(chart.peak, deviation)
    chart.threshold = max(chart.threshold, PEAK_MARGIN * chart.peak)


@kernel
def median(a: float, b: float, c: float, d: float, e: float) -> float:
    low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    return max(min(low, high), min(max(low, high), e))


@kernel
def _baseline_rows(chart: np.record) -> float:
    return max(BASELINE, BASELINE_SPANS * chart.span)


@kernel
def _learn(chart: np.record, deviation: float, slope: float) -> None:
    chart.new_rows += 1
    chart.new_square += deviation**2
    chart.new_slope += slope**2
    chart.new_peak = max(chart.new_peak, abs(deviation))
    doubtful = 0 < chart.doubt <= DOUBT
    if chart.new_rows < (2 * DOUBT if doubtful else max(BLOCK, 2 * chart.span)):
        return
    if chart.old_rows:
        chart.known = min(chart.known + chart.old_rows, MEMORY)
        chart.square += (chart.old_square - chart.old_rows * chart.square) / chart.known
        chart.slope += (chart.old_slope - chart.old_rows * chart.slope) / chart.known
        chart.peak = max(chart.old_peak, chart.peak * (1 - chart.old_rows / PEAK_MEMORY))
        chart.threshold = _threshold(chart)
    chart.old_rows, chart.old_square = chart.new_rows, chart.new_square
    chart.old_slope, chart.old_peak = chart.new_slope, chart.new_peak
    chart.new_rows = chart.new_square = chart.new_slope = chart.new_peak = 0


@kernel
def _threshold(chart: np.record) -> float:
    # For smoothed white noise, the deviation is `span` times its slope. A slower signal has longer stretches.
    slowness = max(chart.square / (chart.span**2 * chart.slope), 1.0) if chart.slope > 0 else 1.0
    freedom = chart.known / min(STRETCH * chart.span * slowness, _baseline_rows(chart))
    student = np.sqrt(freedom * np.expm1(min(SIGMAS**2 / freedom, 40.0)))
    return max(student * np.sqrt(chart.square), PEAK_MARGIN * chart.peak)
