"""The time that the live page takes to list 2,000 streams and to chart 100,000 rows, and what it costs the forecasts.

python benchmarks/live_page.py [FOLDER]

The site takes a minute or two to make. Give a folder to keep it for the next run.
"""

import queue
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from _live import START, signals
from playwright.sync_api import Page, sync_playwright

from streamforecast import Daemon
from streamforecast.model.experts import DEFAULTS

STREAMS, ROWS, CHANNELS = 2000, 100_000, 4
ALL = "#stream=long&last=all"
LISTED = "document.querySelector('#streams a') && document.querySelector('#overview .alert')"
CHARTED = f"document.querySelectorAll('.channel .chart-plot:has(.trace)').length === {CHANNELS}"
# Timed inside the browser, from the start of the visit until the picture is painted.
TIMER = """new MutationObserver((_, observer) => {
  if (!(%s)) return;
  observer.disconnect();
  requestAnimationFrame(() => setTimeout(() => (window.took = performance.now() - (window.began ?? 0))));
}).observe(document, { childList: true, subtree: true })"""


def open_daemon(folder: Path) -> Daemon:
    """The site's streams have the cheapest model, and those that are timed have the default."""
    timed = [{"name": name, "experts": DEFAULTS, "limits": {}} for name in ("warm-up", "watched", "alone")]
    keys = {"period": 10, "silent_after": "1000d", "experts": ["last"], "limits": {"level": [None, 1]}}
    return Daemon(state_dir=folder, web={"enabled": True, "port": 0}, streams=timed, **keys)


def make_site(folder: Path) -> None:
    """One stream in ten has an open alert."""
    with open_daemon(folder) as daemon:
        daemon.feed([(f"hall-{n // 50}/tank-{n}", {"level": 2 * (n % 10 == 0)}, START) for n in range(STREAMS - 1)])
        daemon.feed("long", signals(ROWS, CHANNELS), (START + 10 * np.arange(-ROWS, 0)).tolist())


def timed(tab: Page, done: str, url: str) -> str:
    """The CPU time of the daemon and of the tab's main thread holds on a busy machine too."""
    session = tab.context.new_cdp_session(tab)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    cpu = time.process_time()
    if url.startswith("#"):
        tab.evaluate(f"window.took = null; {TIMER % done}; window.began = performance.now(); location.hash = '{url}'")
    else:
        tab.add_init_script(TIMER % done)
        tab.goto(url, wait_until="commit")
    took = tab.wait_for_function("() => window.took", polling=20).json_value()
    metrics = {metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]}
    return f"{took:.0f} ms (CPU: daemon {time.process_time() - cpu:.2f} s, tab {metrics['TaskDuration']:.2f} s)"


def forecasts(daemon: Daemon, made: queue.SimpleQueue, name: str, first_step: int) -> tuple[list, str]:
    """Of a new stream at 20 readings a second, while the long one goes on at one a second."""
    found, delays, cpu, began = [], [], time.process_time(), time.perf_counter()
    for step, row in enumerate(signals(400, CHANNELS)):
        if step % 20 == 0:
            daemon.feed("long", row, START + 10 * (first_step + step // 20))
        sent = time.perf_counter()
        daemon.feed(name, row, START + 10 * step)
        found.append(made.get()["channels"])
        delays.append(1000 * (time.perf_counter() - sent))
        time.sleep(0.05)
    share, slow = (time.process_time() - cpu) / (time.perf_counter() - began), np.percentile(delays, 99)
    return found, f"median {statistics.median(delays):.1f} ms, 99% within {slow:.0f} ms, {share:.0%} of a core"


def measure(folder: Path) -> None:
    made: queue.SimpleQueue = queue.SimpleQueue()
    with open_daemon(folder) as daemon, sync_playwright() as playwright:
        daemon.flush()
        daemon.on_forecast(lambda message: message["stream"] == "long" or made.put(message))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-proxy-server"])
        tab, url = browser.new_page(), daemon.page_url
        print(f"{STREAMS:,} streams listed, on a first visit: {timed(tab, LISTED, url)}")
        tab.wait_for_function("() => window.Plotly")  # It loads while a person reads the overview.
        print(f"{ROWS:,} rows of {CHANNELS} channels charted, by a link: {timed(tab, CHARTED, ALL)}")
        tab.close()
        tab = browser.new_page()
        print(f"The same on a first visit: {timed(tab, CHARTED, url + ALL)}")
        forecasts(daemon, made, "warm-up", 0)
        watched, delays = forecasts(daemon, made, "watched", 20)
        print(f"From a reading to its forecast, with that chart open: {delays}")
        browser.close()
        alone, delays = forecasts(daemon, made, "alone", 40)
        print(f"With no browser: {delays}")
        print("The forecasts are", "the same" if watched == alone else "DIFFERENT")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        site = Path(sys.argv[1] if sys.argv[1:] else f"{scratch}/site")
        if not site.exists():
            make_site(site)
        measure(shutil.copytree(site, Path(scratch, "copy")))
