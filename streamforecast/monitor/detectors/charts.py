"""Control charts on a residual: three on its level, at three time scales, and one on its noise.

A chart smooths its value and compares it with a slow baseline, which has a trend. That deviation is judged against its
own past alone, so noise, seasons and drift each widen the threshold by what they contribute. Its variance has two
parts, smoothed noise and slow wander, and each gets a Student quantile whose degrees of freedom count its independent
stretches so far. Noise is soon known, and wander only after long: a young channel that wanders at all gets much room.
The threshold also stays clear of the largest past deviation, since real signals have heavier tails than any formula.

An episode lasts from a chart's passing its threshold until the channel is back, and nothing is learned from it unless
it is accepted.
"""

import numpy as np

from streamforecast.core.kernel import Array, clip, kernel
from streamforecast.monitor.table import IGNORED, WARM_UP, records

SPANS = (3.0, 12.0, 48.0, 12.0)
NOISE = 3  # The last chart.
SIGMAS = 5.3  # The threshold for a signal that is known perfectly.
PEAK_MARGIN = 1.8
FLOORS = (0.9, 0.9, 0.9, 1.0)  # In usual steps: a change that is lost in the noise is not worth an alert.
STRETCH = 2.5  # One independent stretch of smoothed white noise, in spans.
SHORTEST_WANDER, LONGEST_WANDER = 64.0, 256.0  # One of wander, in rows.
PRIOR_FREEDOM = 2.0
TREND_GAIN, TREND_ROWS = 0.07, 64.0  # Holt's smoothing, never as if from fewer rows: early noise would linger in it.
BASELINE, MEMORY = 500.0, 4000.0  # Rows in the baseline and in the spread; while young, the newer half of all.
FIRST_ERA, LONGEST_ERA = 600.0, 30_000.0  # Peaks are kept for two eras, each twice as long as all before it.
BLOCK = 32.0  # Rows are learned one block late, so that the onset of a fault is never among them.
NEAR = 0.6  # Of the threshold: where learning pauses, and where an episode may end.
DOUBT = 96.0  # The longest such pause.
SPIKE = 4.0  # A reading counts as at most this many usual steps from the median of the five around it.
GLITCH, GLITCH_SHARE, LONGEST_GLITCH = 30.0, 0.1, 8  # In the warm-up, so short a run so far away is passed over.
LONG_GAP, PACE_MEMORY = 48.0, 64.0  # An outage, in a channel's usual gaps between readings.
WANDERING = 4.0  # Times as slow as smoothed white noise.

REMNANT = 0.2  # A deviation that has shrunk to this share of its mean is over, as machines seldom return exactly.
CALM = 12.0  # Rows back at normal that end an episode, on top of a span.
WEAKEST = 700.0  # Rows after which the weakest change is accepted. It grows with the square of the excess.
REPEATS = 3  # Episodes that make a working cycle, if it has been there all along.
CYCLE_CALM = 1.8  # The calm before its first episode is at most this times its longest pause.
HABIT, LEAST_WORTH = 3000.0, 300.0  # Rows of episodes that make any fault a habit. A brief one counts as so many.
LONGEST_PAUSE = 12_000.0  # Steps after which an episode starts a new series: over a week of minutes.
REST = 0.05  # Of its working level: where an idle machine reads.


def banks(channels: int) -> Array:
    """(channels, charts). `new_` and `old_` are the sums of the two blocks that are not yet learned."""
    blocks = [f"{block}_{name}" for block in ("new", "old") for name in ("rows", "square", "slope", "peak")]
    learned = ("weight", "known", "square", "slope", "peak", "former_peak", "habit", "baseline", "trend")
    present = ("inner", "level", "change", "excess", "mean_excess", "largest", "drift", "doubt", "since")
    return records((channels, len(SPANS)), *blocks, *learned, *present, threshold=np.inf, home=np.nan)


def episodes(channels: int) -> Array:
    """`rows` counts the open episode, and `woke` says that its stream came alive in it. `quantum` is the least step."""
    readings, present = ("seen", "step", "lowest", "skipped"), ("rows", "calm", "woke")
    series = ("repeats", "last_end", "first_calm", "longest_pause", "series_rows")
    return records(channels, *readings, *present, *series, pace=1, era=FIRST_ERA, quantum=np.inf)


def windows(channels: int) -> Array:
    """The latest values, newest first."""
    return np.zeros((channels, 6))


@kernel
def push(recent: Array, value: float, afresh: bool) -> None:
    for i in range(len(recent) - 1, 0, -1):
        recent[i] = value if afresh else recent[i - 1]
    recent[0] = value


@kernel
def gap(track: np.record, step: int) -> float:
    """The steps since the channel's last reading, over its usual `pace`, which this updates."""
    steps = (step - track.step) / track.pace if track.seen else 1.0
    track.pace *= 1 + (min(steps, LONG_GAP) - 1) / min(track.seen + 1, PACE_MEMORY)
    return steps


@kernel
def median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@kernel
def follow(
    episode: np.record, bank: Array, r: Array, value: float, floors: tuple[float, float], judging: bool, step: int
) -> float:
    """Take a value, and return the largest excess: a deviation as a multiple of its threshold.

    `floors` are the least thresholds, for the level and for the noise.
    """
    usual, resumed = bank[NOISE].baseline, gap(episode, step) > LONG_GAP and not episode.rows
    far = max(GLITCH * usual, GLITCH_SHARE * abs(r[0]))
    wild = not judging and episode.seen > IGNORED and abs(value - r[0]) > far > 0
    episode.skipped, episode.step = episode.skipped + 1 if wild else 0, step
    if 0 < episode.skipped <= LONGEST_GLITCH:
        episode.last_end = step  # If it is the start of a cycle, the calm before the next turn counts from here.
        return 0.0
    push(r, value, resumed or not episode.seen)
    episode.seen, episode.lowest = episode.seen + 1, min(episode.lowest, value)
    episode.quantum = min(episode.quantum, abs(value - r[1])) if value != r[1] else episode.quantum
    middle = median(r[2], max(min(r[0], r[1]), min(r[3], r[4])), min(max(r[0], r[1]), max(r[3], r[4])))
    level = middle + clip(r[2] - middle, SPIKE * usual)
    roughness = median(abs(r[0] - r[1]), abs(r[2] - r[3]), abs(r[4] - r[5]))
    last_digit, worst = 1.5 * episode.quantum if episode.quantum < np.inf else 0.0, 0.0
    # After an outage, what wanders may be anywhere. But a value within its usual swings says nothing of their middle.
    wandered = resumed and _slowness(bank[0], SPANS[0]) > WANDERING
    wandered &= abs(level - bank[0].baseline) > NEAR * bank[0].threshold
    for i in range(len(SPANS)):
        chart, value = bank[i], roughness if i == NOISE else level
        if episode.seen <= IGNORED or (wandered and i != NOISE):
            chart.inner = chart.level = chart.baseline = value
        rate = max(1 / SPANS[i], 2 / max(episode.seen - IGNORED + 1, 2))
        chart.inner += rate * (value - chart.inner)
        chart.change = rate * (chart.inner - chart.level)
        chart.level += chart.change
        deviation = chart.level - chart.baseline
        if episode.rows:  # Normal is anywhere from the baseline to where its trend would have led.
            chart.drift += chart.trend
            deviation -= median(0.0, chart.drift, deviation)
        floor = max(FLOORS[i] * usual, last_digit, floors[1] if i == NOISE else floors[0])
        threshold = max(chart.threshold, floor, 1e-12 * abs(chart.baseline), 1e-300)
        chart.excess = min((max(deviation, 0.0) if i == NOISE else abs(deviation)) / threshold, 1e6)
        if (
            not episode.rows
            and chart.excess > NEAR
            and abs(chart.level - chart.home) < abs(chart.baseline - chart.home)
        ):
            chart.baseline, chart.excess = chart.level, 0.0  # It is still cooling down, or has been repaired.
        if chart.excess <= NEAR:
            chart.since = step
        worst = max(worst, chart.excess)
    return worst


@kernel
def learn(episode: np.record, bank: Array, judging: bool) -> None:
    """Take the latest value as normal."""
    if episode.skipped and episode.skipped <= LONGEST_GLITCH:
        return
    new_era = episode.seen >= episode.era
    episode.era += new_era * min(2 * episode.era, LONGEST_ERA)
    for i in range(len(SPANS)):
        chart = bank[i]
        deviation = chart.level - chart.baseline
        chart.doubt = min(chart.doubt + 1, 2 * DOUBT) if chart.excess > NEAR else max(chart.doubt - 1, 0)
        chart.baseline += chart.trend
        if chart.excess <= NEAR or chart.doubt > DOUBT:
            chart.weight = min(chart.weight + 0.5, max(BASELINE, 16 * SPANS[i]))
            chart.baseline += deviation / max(chart.weight, 1.0)
            chart.trend += TREND_GAIN * deviation / max(chart.weight, TREND_ROWS) ** 2 * (i != NOISE)
        at_home = abs(chart.baseline - chart.home) < 2 * np.sqrt(chart.square)
        if at_home or episode.step - episode.last_end > LONGEST_PAUSE:
            chart.home = np.nan
        if new_era:
            chart.former_peak, chart.peak = chart.peak, 0
        if episode.seen > IGNORED + 2 * SPANS[i]:
            _learn_spread(chart, deviation, SPANS[i], judging)


@kernel
def _learn_spread(chart: np.record, deviation: float, span: float, judging: bool) -> None:
    chart.new_rows += 1
    chart.new_square += deviation**2
    chart.new_slope += chart.change**2
    chart.new_peak = max(chart.new_peak, abs(deviation))
    if chart.new_rows < (2 * DOUBT if judging and 0 < chart.doubt <= DOUBT else max(BLOCK, 2 * span)):
        return
    if chart.old_rows:
        chart.known = min(chart.known + chart.old_rows / 2, MEMORY)
        share = min(chart.old_rows / chart.known, 1.0)
        chart.square += share * (chart.old_square / chart.old_rows - chart.square)
        chart.slope += share * (chart.old_slope / chart.old_rows - chart.slope)
        chart.peak, chart.habit = max(chart.peak, chart.old_peak), chart.habit * (1 - chart.old_rows / LONGEST_ERA / 4)
        chart.threshold = max(_quantile(chart, span), PEAK_MARGIN * max(chart.peak, chart.former_peak, chart.habit))
    chart.old_rows, chart.old_square = chart.new_rows, chart.new_square
    chart.old_slope, chart.old_peak = chart.new_slope, chart.new_peak
    chart.new_rows = chart.new_square = chart.new_slope = chart.new_peak = 0


@kernel
def _quantile(chart: np.record, span: float) -> float:
    """The deviation that is as rare as SIGMAS, given how little of its noise and of its wander has been seen."""
    slowness, rows = _slowness(chart, span), 2 * chart.known
    noise, stretch = chart.square / slowness, STRETCH * span
    slow_stretch = min(max(stretch * slowness, SHORTEST_WANDER), max(LONGEST_WANDER, 16 * span))
    return np.sqrt(noise * _student(rows / stretch) + (chart.square - noise) * _student(rows / slow_stretch))


@kernel
def _student(stretches: float) -> float:
    """The square of Student's quantile, nearly."""
    freedom = PRIOR_FREEDOM + stretches
    return freedom * np.expm1(SIGMAS**2 / freedom)


@kernel
def _slowness(chart: np.record, span: float) -> float:
    """For smoothed white noise, the deviation is `span` times its slope. A slower signal has longer stretches."""
    return max(chart.square / (span**2 * chart.slope), 1.0) if chart.slope > 0 else 1.0


@kernel
def begin(flag: np.record, episode: np.record, bank: Array) -> None:
    lead = 0
    for i in range(len(SPANS)):
        lead = i if bank[i].excess > bank[lead].excess else lead
        bank[i].mean_excess = bank[i].largest = bank[i].drift = 0
    flag.since, flag.excess = bank[lead].since, bank[lead].excess
    flag.side = 0.0 if lead == NOISE else np.sign(bank[lead].level - bank[lead].baseline)
    episode.rows, episode.calm = 1, 0


@kernel
def proceed(flag: np.record, episode: np.record, bank: Array, patience: float, young: bool) -> float:
    """Follow an open episode for a row, by the finest chart that sees it. Returns how far normal has moved."""
    judge, strongest, flag.excess = -1, 0, 0
    for i in range(len(SPANS)):
        chart = bank[i]
        chart.mean_excess += (chart.excess - chart.mean_excess) / episode.rows
        chart.largest, flag.excess = (
            max(chart.largest, abs(chart.level - chart.baseline)),
            max(flag.excess, chart.excess),
        )
        judge = i if judge < 0 and chart.mean_excess > (1 + NEAR) / 2 else judge
        strongest = i if chart.mean_excess > bank[strongest].mean_excess else strongest
    judge = strongest if judge < 0 else judge
    episode.rows, episode.calm = episode.rows + 1, episode.calm + 1 if _is_back(bank[judge]) else 0
    back = episode.calm > 0 and (bank[NOISE].mean_excess < 1 or _is_back(bank[NOISE]))
    patience = min(patience, WARM_UP if episode.woke else WEAKEST * max(bank[strongest].mean_excess, 1.0) ** 2)
    lasting = not back and episode.rows > patience
    if not lasting and not (back and episode.calm >= CALM + SPANS[judge]):
        return 0.0
    started = young and episode.lowest >= 0 and bank[0].baseline < REST * bank[0].largest  # A machine's first start.
    return end(flag, episode, bank, lasting, is_habit(flag, episode) or started or episode.woke > 0)


@kernel
def _is_back(chart: np.record) -> bool:
    halved = chart.excess < 1 and abs(chart.level - chart.baseline) < chart.largest / 2
    return halved or chart.excess < max(NEAR, REMNANT * chart.mean_excess)


@kernel
def is_habit(flag: np.record, episode: np.record) -> bool:
    """Count an episode that ends now, and tell a working cycle from a fault that keeps coming back.

    A cycle has been there all along: the calm before its first episode is hardly longer than its own pauses. A channel
    that was calm for longer can do without, so its episodes are faults until they add up to a lasting change.
    """
    pause = flag.since - episode.last_end
    if episode.repeats and pause < LONGEST_PAUSE:
        episode.longest_pause = max(episode.longest_pause, pause + episode.rows / 2)
    else:
        episode.first_calm = min(pause, episode.seen - episode.rows)
        episode.repeats = episode.longest_pause = episode.series_rows = 0
    episode.repeats += 1
    episode.series_rows += max(episode.rows, min(episode.step - episode.last_end, LEAST_WORTH))
    cycle = episode.first_calm <= CYCLE_CALM * episode.longest_pause
    return episode.repeats >= REPEATS and (cycle or episode.series_rows > HABIT)


@kernel
def end(flag: np.record, episode: np.record, bank: Array, lasting: bool, habit: bool) -> float:
    """Go on from the present level. After a `habit`, another such episode is normal too."""
    level, before = bank[0].level, bank[0].baseline
    moved = lasting or abs(level - before) > NEAR * bank[0].threshold
    for i in range(len(SPANS)):
        chart = bank[i]
        if habit:
            chart.habit = max(chart.habit, chart.largest)
            chart.threshold = max(chart.threshold, PEAK_MARGIN * chart.habit)
        if i == NOISE:
            chart.baseline = chart.level if lasting else chart.baseline
        elif moved:
            chart.home, chart.baseline = chart.baseline, level
        if lasting:  # It may behave otherwise at its new level.
            chart.known, chart.weight, chart.threshold = min(chart.known, BLOCK), min(chart.weight, BLOCK), np.inf
            chart.trend = 0
    discard(bank)
    flag.since, flag.accepted = -1, episode.step if lasting or habit else flag.accepted
    episode.rows, episode.woke, episode.last_end = 0, 0, episode.step
    return bank[0].baseline - before if lasting else 0.0


@kernel
def discard(bank: Array) -> None:
    """Forget the present deviation, and what was about to be learned."""
    for chart in bank:
        chart.inner = chart.level = chart.baseline
        chart.new_rows = chart.new_square = chart.new_slope = chart.new_peak = chart.old_rows = 0
        chart.doubt = chart.excess = 0
