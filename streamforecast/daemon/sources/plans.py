"""Plans on their way into the journal, from a topic or from `Daemon.plan`."""

import json
from collections.abc import Iterator, Mapping
from datetime import tzinfo
from typing import Any

from streamforecast_connectors.payloads.plans import MAX_TIMES, Plan, choose_plan, make_plan, read_plans

from streamforecast.daemon.config import Config
from streamforecast.daemon.health import Health
from streamforecast.daemon.sources.feed import as_epoch, as_numbers
from streamforecast.daemon.storage.journal import Journal
from streamforecast.streams import StreamSettings

_LATEST = "plan for "


class PlanTopics:
    """Keeps the latest plan of each topic, since one often comes before the first reading of its stream."""

    def __init__(self, config: Config, journal: Journal, health: Health) -> None:
        self._zone, self._journal, self._health = config.zone, journal, health
        self._wanted = {_key(name, source): (name, source) for name, source in config.plan_sources}
        self._latest: dict[str, Any] = journal.facts(_LATEST)
        for key in self._latest.keys() - self._wanted.keys():
            journal.set_fact(_LATEST + key, None)

    def take(self, topic: str, payload: bytes, now: float) -> dict[str, Any]:
        """Store a message's plans, and return them for `entries`. What is wrong with it is counted and logged."""
        taken = {}
        try:
            plans = read_plans(payload, self._zone, now) if payload else {}
        except ValueError as error:
            self._health.warn("bad_plans", f"the plan on {topic!r} is left out: {error}", key=topic)
            return {}
        for key, (name, source) in self._wanted.items():
            if plans and source["topic"] == topic:
                try:
                    plan = choose_plan(plans, name, source.get("field"))
                except ValueError as error:
                    self._health.warn("bad_plans", f"the plan on {topic!r} is left out: {error}", key=key)
                    continue
                taken[key] = entry(name, plan._replace(hold=source.get("hold", plan.hold)))
                self._journal.set_fact(_LATEST + key, taken[key])
        self._latest |= taken
        return taken

    def entries(self, settings: StreamSettings, taken: Mapping[str, Any] | None = None) -> list[Any]:
        """What a stream with these settings gets of the plans that were `taken`, or else of the latest."""
        plans = self._latest if taken is None else taken
        return [plans[key] for name, source in settings.plans.items() if (key := _key(name, source)) in plans]


def entry(name: str, plan: Plan) -> dict[str, Any]:
    """The data of a journal entry. SQLite's JSON has no NaN."""
    values = [value if value == value else None for value in plan.values]
    return {"name": name, "times": plan.times, "values": values, "hold": plan.hold}


def given_plans(values: Any, times: Any, hold: bool | None, zone: tzinfo | None) -> Iterator[tuple[str, Plan]]:
    """Of the arguments of `Daemon.plan`."""
    if not hasattr(values, "items") or hold not in (None, True, False):
        raise TypeError("a plan maps inputs to their values, as in {'outside': [4.5, 5.0]}, and hold is True or False")
    for name, own in (values.to_frame() if hasattr(values, "to_frame") else values).items():
        numbered = hasattr(getattr(own, "index", None), "step")  # A RangeIndex, which is not seconds from 1970.
        if hasattr(own, "items") and times is None and not numbered:
            points = list(own.items())
        elif times is None or not hasattr(own, "__len__") or len(own) != len(times):
            raise ValueError(f"the plan of {name!r} needs a time for each value: give `times`, or {{time: value}}")
        else:
            points = list(zip(times, own, strict=True))
        if len(points) > MAX_TIMES:
            raise ValueError(f"a plan may hold {MAX_TIMES:,} times at most")
        stamps = [stamp for time, _ in points if (stamp := as_epoch(time, zone)) is not None]
        if len(stamps) < len(points):
            raise ValueError(f"the plan of {name!r} has a time that is None")
        yield name, make_plan(stamps, [as_numbers({name: value})[name] for _, value in points], hold)


def _key(name: str, source: Mapping[str, Any]) -> str:
    return json.dumps([name, source], sort_keys=True)
