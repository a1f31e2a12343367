"""The size of a report of many files, and the time that the charts take to draw 100,000 points.

python benchmarks/report_page.py FILE...
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from streamforecast.report.assets import STATIC, plotly_script

DRAW = """async () => {
  const x = Array.from({ length: 100000 }, (_, i) => 1.7e9 + 10 * i);
  const wave = (shift) => x.map((_, i) => Math.sin(i / 900) + Math.random() / 5 + shift);
  const past = { point: wave(0), lower: wave(-0.3), upper: wave(0.3) };
  const data = { x, zone: "Europe/Berlin", readings: wave(0), past }, times = [];
  for (const zoom of [null, [x[1000], x[60000]]]) {
    const began = performance.now();
    await Charts.forecast(document.querySelector(".chart"), { ...data, zoom });
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
    times.push(performance.now() - began);
  }
  return times;
}"""


def milliseconds_to_draw() -> list[float]:
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.set_content("<div class='chart'></div>")
        tab.add_style_tag(path=STATIC / "charts.css")
        for script in (plotly_script(), *STATIC.glob("charts*.js")):
            tab.add_script_tag(path=script)
        return tab.evaluate(DRAW)


if __name__ == "__main__":
    print("100,000 points with forecasts: drawn in {:.0f} ms, zoomed in {:.0f} ms".format(*milliseconds_to_draw()))
    if files := sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "streamforecast", "backtest", *files, "--report", f"{folder}/page.html"]
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
            print(f"{len(files)} files: {Path(folder, 'page.html').stat().st_size / 1e6:.1f} MB")
