"""The detectors, in the order in which they see a row. A new one is a file here and a line below."""

from streamforecast.monitor.detectors.anomaly import AnomalyDetector
from streamforecast.monitor.detectors.base import Detector
from streamforecast.monitor.detectors.disagreement import DisagreementDetector
from streamforecast.monitor.detectors.limit import LimitDetector
from streamforecast.monitor.detectors.stuck import StuckDetector

DETECTORS: dict[str, type[Detector]] = {
    "limit": LimitDetector,
    "stuck": StuckDetector,
    "anomaly": AnomalyDetector,
    "disagreement": DisagreementDetector,
}
