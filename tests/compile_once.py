"""Fills the cache of compiled code, so that the tests' many processes do not each compile the same."""

from streamforecast import Forecaster, Monitor

if __name__ == "__main__":
    monitor = Monitor(Forecaster(["a", "b"], 24, inputs=["c"], period="1h"), limits={"a": (0, 9)})
    for step in range(60):
        monitor.update([step % 3, step % 5, step % 7], ahead=[1])
