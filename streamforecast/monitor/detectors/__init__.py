"""The detectors, in the order in which they see a row. A new one is a file here and a line below."""

from streamforecast.monitor.detectors import alarm, anomaly, crossing, disagreement, finished, limit, stuck
from streamforecast.monitor.detectors.base import Detector

DETECTORS: dict[str, type[Detector]] = {
    "readings": limit.LimitDetector,
    "crossing": crossing.CrossingDetector,
    "alarm": alarm.AlarmDetector,
    "finished": finished.FinishedDetector,
    "stuck": stuck.StuckDetector,
    "anomaly": anomaly.AnomalyDetector,
    "disagreement": disagreement.DisagreementDetector,
}
