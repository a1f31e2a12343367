"""The detectors, in the order in which they see a row. A new one is a file here and a line below."""

from pkgutil import resolve_name

from streamforecast.monitor.detectors.base import Detector

# "module:class" in this package. A detector's state is saved under the name of its module.
_LINES = (
    "limit:LimitDetector",
    "crossing:CrossingDetector",
    "alarm:AlarmDetector",
    "finished:FinishedDetector",
    "silent:SilentDetector",
    "stuck:StuckDetector",
    "shift:ShiftDetector",
    "novelty:NoveltyDetector",
    "routine:RoutineDetector",
    "disagreement:DisagreementDetector",
)
DETECTORS: dict[str, type[Detector]] = {line.partition(":")[0]: resolve_name(f"{__name__}.{line}") for line in _LINES}
