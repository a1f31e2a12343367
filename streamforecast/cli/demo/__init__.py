"""`streamforecast demo`"""

import click

from streamforecast.extras import require_extra


@click.command()
@click.option("--seconds", type=click.FloatRange(0, min_open=True), help="End after this much forecasting.")
def demo(seconds: float | None) -> None:
    """Watch a simulated pump and a heat pump being forecast live.

    Starts a broker on 127.0.0.1, publishes two recordings to it, and runs the real daemon. That catches the pump's
    fault, and forecasts the heat pump a day ahead from the weather and its set point. Nothing is kept.
    """
    require_extra("demo")
    from streamforecast.cli.demo.playback import run_demo

    run_demo(seconds)
