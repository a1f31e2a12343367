import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from streamforecast.model.prepare.calendar import UNUSUAL, Calendar

pytest.importorskip("holidays")


def test_streams_on_several_threads_all_find_a_holiday():
    def is_holiday(year):
        return Calendar("DE-HB").describe((0, datetime(year, 12, 25, tzinfo=UTC)), 60.0, 0, 1)[0, UNUSUAL]

    years = [year for year in range(2000, 2060) if datetime(year, 12, 25, tzinfo=UTC).weekday() < 5]
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as threads:
            assert all(threads.map(is_holiday, sorted(years * 2)))
    finally:
        sys.setswitchinterval(usual)
