"""Whether a channel's forecasts beat the simple ones by more than chance, how far ahead, and that in plain words."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from streamforecast.core.durations import DAY
from streamforecast.core.kernel import Array
from streamforecast.report.baselines import BASELINES, SEASONAL, cycle_of
from streamforecast.report.scores import COUNT, POINT, Totals, measures
from streamforecast.report.wording import time_ahead

LEAST_SCORED = 20
LEAST_SKILL = 0.02
PROOF = 0.01  # The p-value that makes a channel forecastable.
EVIDENCE = 0.16  # A step ahead is then useful if its skill is about a standard error above zero.


class Verdict(NamedTuple):
    forecastable: bool
    useful_steps: int
    verdict: str


def p_values(totals: Totals) -> tuple[float, Array]:
    """A one-sided Diebold-Mariano test against each step's best baseline: over all steps ahead, and for each."""
    errors, width = totals.errors[: math.ceil(totals.rows / totals.width)], int(totals.width)
    steps = np.arange(errors.shape[2])
    savings = errors[:, errors[:, :POINT].sum(axis=0).argmin(axis=0), steps] - errors[:, POINT]
    by_step = [_t_test(savings[:, h], math.ceil((h + 1) / width)) for h in steps]
    return _t_test(savings.sum(axis=1), math.ceil(len(steps) / width)), np.array(by_step)


def _t_test(savings: Array, together: int) -> float:
    """Forecasts that overlap err together, so batches are joined until each is as long as the time ahead."""
    if (count := len(savings) // together) < 2:
        return math.nan
    batches = np.add.reduceat(savings, together * np.arange(count))
    with np.errstate(all="ignore"):
        return float(stdtr(count - 1, -math.sqrt(count) * batches.mean() / batches.std(ddof=1)))


def best_baseline(totals: Totals) -> str:
    return BASELINES[totals.errors[:, :POINT].sum(axis=(0, 2)).argmin()]


def judge(totals: Totals, period: float | None) -> Verdict:
    if (scored := int(totals.sums[COUNT].max())) < LEAST_SCORED:
        return Verdict(False, 0, f"too few readings to judge: {scored} could be scored, and it takes {LEAST_SCORED}")
    overall = measures(totals, pooled=True)
    if not overall["last_value_mae"]:
        return Verdict(False, 0, "nothing to forecast: it never changes")
    skill, skills = float(overall["net_skill"]), measures(totals, pooled=False)["net_skill"]
    p, by_step = p_values(totals)
    useful, rival = (skills >= LEAST_SKILL) & (by_step <= EVIDENCE), _rival(totals, period)
    proven = useful & (by_step <= PROOF / len(skills))  # Bonferroni: one step of many may be lucky.
    if skill >= LEAST_SKILL and useful.any() and (p <= PROOF or proven.any()):
        words = f"{skill:.0%} less error than {rival}"
    elif proven.any():
        best = int(np.where(proven, skills, 0).argmax())
        words = (
            f"{skills[best]:.0%} less error than simple forecasts at {time_ahead(best + 1, period)}, but none overall"
        )
    elif skill >= LEAST_SKILL:
        return Verdict(False, 0, f"not proven: {skill:.0%} less error than {rival} may be chance")
    else:
        how = f"{-skill:.0%} more error than" if skill <= -LEAST_SKILL else "no better than"
        finding = "a simple forecast will do" if best_baseline(totals) == BASELINES[SEASONAL] else "cannot be forecast"
        return Verdict(False, 0, f"{finding}: {how} {rival}")
    steps = _reach(useful)
    whole = ", the whole horizon" if steps == len(useful) else ""
    return Verdict(True, steps, f"{words}; useful up to {'' if whole else 'about '}{time_ahead(steps, period)}{whole}")


def _reach(useful: Array) -> int:
    """The step at which useful ones most outnumber the others, counted from the first that is useful."""
    first = int(useful.argmax())
    return first + int(np.cumsum(np.where(useful[first:], 1, -1)).argmax()) + 1


def _rival(totals: Totals, period: float | None) -> str:
    """The best baseline by name, unless others do clearly better at some steps."""
    errors = totals.errors[:, :POINT].sum(axis=0)
    if errors.sum(axis=1).min() > (1 + LEAST_SKILL / 2) * errors.min(axis=0).sum():
        return "the best simple forecast"
    return baseline_names(period)[best_baseline(totals)]


def baseline_names(period: float | None) -> dict[str, str]:
    cycles = {DAY: "the same time yesterday", 7 * DAY: "the same day last week"}
    seasonal = cycles.get(cycle_of(period or 1), "the same time last year")
    return dict(zip(BASELINES, ("the last value", "its typical value", seasonal), strict=True))
