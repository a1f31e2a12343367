import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, max_examples=50, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with Ctrl-C ignored.

pytest.register_assert_rewrite("tests.fixtures")  # They import each other.
pytest_plugins = [f"tests.fixtures.{path.stem}" for path in sorted(Path(__file__).parent.glob("fixtures/*.py"))]

DATA = Path(folder) if (folder := os.environ.get("STREAMFORECAST_DATA")) and Path(folder).is_dir() else None
NO_DATA = "set STREAMFORECAST_DATA to a folder of real data"


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips", action="store_true", help="fail a test that is skipped or an xfail, unless for want of real data"
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips") and (DATA or NO_DATA not in str(report.longrepr)):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def real_data():
    """The folder of third-party recordings, exports and payloads, which we may not ship."""
    return DATA or pytest.skip(NO_DATA)
