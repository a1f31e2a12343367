"""Stored streams brought in line with this release, and with settings that name their channels otherwise."""

from collections.abc import Callable
from math import inf
from typing import Any

from streamforecast.core.state import State


def from_version_1(state: State) -> State:
    """Version 1 had a grid that followed the device. Steps now go on from its last row, on the device's clock."""
    old = state["assembler"]
    pace, grid, holds, timeline = old["pace"], old["grid"], old["holds"], old["timeline"]
    shift, channels = timeline["shift"], old["channels"]
    latest = {name: habit[0] for name, habit in holds["habits"].items()}
    habits = {name: holds["habits"][name][1:] for name in channels}
    if holds["run"]:  # Whole rows that the habits had yet to take in.
        latest |= zip(channels, holds["run_row"], strict=False)
        habits = {name: [holds["run_end"], holds["turns"], h[2] + holds["run"], 0.0, 0.0] for name, h in habits.items()}
    previous = grid["previous_centre"] + shift
    if grid["period"]:
        previous = grid["anchor"] + (grid["number"] - 1 - grid["anchor_number"]) * grid["period"] + shift
    heard = timeline["last"] is not None
    assembler = old | {
        "choice": {"called_for": old["choice"] == "grid", "timestamped": old["timestamped"]},
        "pace": pace | {"found": pace["beat"], "phase": previous if previous > -inf else None},
        "grid": {
            "holds": holds | {"habits": habits},
            "summary": {"latest": latest | grid["pending"]},
            "number": grid["number"],
            "reported": list(grid["pending"]) if grid["due"] else [],
            "time": previous + grid["period"] if grid["period"] else grid["anchor"] + shift,
            "end": grid["centre"] + shift + (grid["period"] or 2.0) / 2 if grid["due"] else inf,
            "previous_time": previous,
            "previous_opened": previous,
        },
        "timeline": {
            "first": (old["start"] or timeline["last"] + shift) if heard else None,
            "last": timeline["last"] + shift if heard else -inf,
            "heard": {name: time + shift for name, time in timeline["heard"].items()},
            "lag": timeline["lag"] - shift,
        },
    }
    last_time = None if not state["next_number"] else max(previous, 0.0)
    eras = {"renames": [state["settings"]["rename"]]}
    return state | {"assembler": assembler, "eras": eras, "last_time": last_time}


def rename_channels(assembler: State, name_now: Callable[[str], str | None]) -> State:
    """An assembler's state under other names. A channel whose name is None is left out."""

    def renamed(by_name: Any) -> Any:
        if isinstance(by_name, dict):
            return {now: value for name, value in by_name.items() if (now := name_now(name))}
        return list(filter(None, map(name_now, by_name)))

    def update(part: State, *keys: str) -> State:
        return part | {key: renamed(part[key]) for key in keys if key in part}

    def readings(part: State, *keys: str) -> State:
        lists = {key: [(renamed(values), *times) for values, *times in part[key]] for key in keys if key in part}
        return part | {key: [reading for reading in found if reading[0]] for key, found in lists.items()}

    grid, pace = assembler["grid"], assembler["pace"]
    return readings(assembler, "early", "loose") | {
        "backfill": readings(assembler.get("backfill", {}), "waiting"),
        "pace": update(pace, "reports") | {"leader": pace.get("leader") and name_now(pace["leader"])},
        "timeline": readings(update(assembler["timeline"], "heard", "strikes"), "behind", "ahead"),
        "arrivals": readings(assembler.get("arrivals", {}), "waiting"),
        "grid": update(grid, "reported", "fresh", "previous")
        | {
            "screen": update(grid.get("screen", {}), "ranges", "runs", "sightings", "counts"),
            "holds": update(grid["holds"], "habits", "outages", "awaited"),
            "summary": update(grid["summary"], "latest", "tallies", "means", "since"),
        },
    }
