from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from streamforecast import backtest
from streamforecast.cli import main

HEAT_PUMP = Path(__file__).parents[2] / "replay_data/heat_pump.csv"


def test_a_gain_is_the_error_saved_over_a_backtest_without_that_input(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(200, 2)), pd.date_range("2026", periods=200, freq="h"), ["cause", "noise"])
    frame["load"] = 3 * frame["cause"] + random.normal(0, 0.3, 200)
    both = backtest(frame, 2, inputs=["cause", "noise"], experts=["last", "level"], report=tmp_path / "page.html")
    blind = backtest(frame.drop(columns="cause"), 2, inputs=["noise"], experts=["last", "level"])
    errors = [table.attrs["summary"]["channels"]["load"]["mae"] for table in (both, blind)]
    assert both["gain_cause"][0] == pytest.approx(1 - errors[0] / errors[1])
    assert both["gain_cause"][0] > 0.6 and abs(both["gain_noise"][0]) < 0.1
    assert "as if it had been known" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("command", ["replay", "backtest"])
def test_the_commands_say_that_the_future_is_known(command, tmp_path):
    (file := tmp_path / "short.csv").write_text("\n".join(HEAT_PUMP.read_text().splitlines()[:100]))

    def run(*flags):
        return CliRunner().invoke(main, [command, str(file), "--experts=last", *flags])

    result = run("--channel=power", "--input=outside", "--holidays=DE-BY")
    assert "as if it had been known" in result.stdout and "gain from  outside" in result.stdout
    assert "set_point" not in result.output
    assert "--input wind: there is no such column" in run("--input=wind").stderr
    assert "--holidays" in run("--holidays=Atlantis").stderr
