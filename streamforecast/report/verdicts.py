"""A channel's scores in plain words."""

from collections.abc import Mapping, Sequence
from typing import Any

LEAST_SCORED = 20
LEAST_SKILL = 0.02
NO_BETTER_THAN_AVERAGE = 0.97  # NRMSE. Always forecasting the average scores 1.


def verdict(readings: int, overall: Mapping[str, Any], steps: Sequence[Mapping[str, Any]]) -> tuple[bool, str]:
    """Whether the channel can be forecast, and a phrase that says how well or why not."""
    scored, skill = max(step["count"] for step in steps), overall["skill"]
    if not readings:
        return False, "cannot be forecast: it has no readings"
    if scored < LEAST_SCORED:
        return False, f"too few readings to judge: {scored} could be scored, and it takes {LEAST_SCORED}"
    if skill is None:
        return False, "nothing to forecast: it never changes"
    skilled = [step for step in steps if (step["skill"] or 0) >= LEAST_SKILL]
    if skill < LEAST_SKILL:
        if best := max((step for step in skilled if step["skill"] >= 0.1), key=lambda s: s["skill"], default=None):
            return True, f"{best['skill']:.0%} less error than the last value at step {best['step']}, but none overall"
        how = f"{-skill:.0%} more error than" if skill <= -LEAST_SKILL else "no better than"
        return False, f"cannot be forecast: {how} repeating the last value"
    # Against noise, the last value is so poor a guess that the average alone has a skill of 29%.
    if 0.15 < skill < 0.35 and all((step["nrmse"] or 0) >= NO_BETTER_THAN_AVERAGE for step in skilled):
        return False, "cannot be forecast beyond its average: it behaves like noise"
    return True, f"{skill:.0%} less error than the last value"
