"""The detectors, in the order in which they see a row. A new one is a file here and a line below."""

from streamforecast.monitor.detectors import (
    alarm,
    crossing,
    disagreement,
    finished,
    limit,
    novelty,
    routine,
    shift,
    silent,
    stuck,
)
from streamforecast.monitor.detectors.base import Detector

DETECTORS: dict[str, type[Detector]] = {
    "limit": limit.LimitDetector,
    "crossing": crossing.CrossingDetector,
    "alarm": alarm.AlarmDetector,
    "finished": finished.FinishedDetector,
    "silent": silent.SilentDetector,
    "stuck": stuck.StuckDetector,
    "shift": shift.ShiftDetector,
    "novelty": novelty.NoveltyDetector,
    "routine": routine.RoutineDetector,
    "disagreement": disagreement.DisagreementDetector,
}
