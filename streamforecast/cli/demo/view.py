"""The demo on the screen: moving charts on a terminal, and a line each second elsewhere."""

import itertools
import shlex
import shutil
import sys
import time
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from streamforecast.cli._terminal import table
from streamforecast.cli.demo.scoreboard import AHEAD, DAY_AHEAD, ChannelHistory, Scoreboard
from streamforecast.report.wording import counted

HAPPENED, FORECAST, BAND = "default", "bold cyan", "dim cyan"
_LABEL_WIDTH, _ALERT_LINES, _OTHER_LINES = 25, 2, 8
_CHARTED = ("flow", "pressure", "vibration")  # Those that the fault shows in. The live page has all.
_SCORED_DAYS = 14
# A braille character is two dots wide and four high. These are their bits.
_BRAILLE, _DOTS = 0x2800, ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))


class DemoView:
    def __init__(self, console: Console, board: Scoreboard) -> None:
        self.board, self._console = board, console
        can_draw = console.is_terminal and not console.is_dumb_terminal and console.encoding.startswith("utf")
        self._live = Live(console=console, auto_refresh=False, vertical_overflow="crop") if can_draw else None
        self._caption, self._alerts_told, self._rows_told, self._told_at = "", 0, 0, 0.0
        self._days_told = 0
        self._scene: object = None

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._live.stop()

    def show(self, caption: str) -> None:
        with self.board.lock:
            if (scene := (caption, self.board.forecasts, len(self.board.alerts), self._console.size)) == self._scene:
                return
            self._scene = scene
            content = self._frame(caption) if self._live else Text("\n".join(self._news(caption)))
        if self._live:
            self._live.update(content, refresh=True)
        elif content:
            self._console.print(content, soft_wrap=True)

    def _frame(self, caption: str) -> RenderableType:
        board, (width, height) = self.board, self._console.size
        tracks = {name: track for name, track in board.tracks.items() if name in _CHARTED}
        lines = min(max((height - _OTHER_LINES - _ALERT_LINES) // (len(_CHARTED) + 1), 1), 7)
        troubled = {name for alert in board.open_alerts for name in alert["channels"]}

        def line(text: Text) -> Text:
            text.truncate(width, overflow="ellipsis")
            return text

        def charts(tracks: dict[str, ChannelHistory]) -> Table:
            grid = Table.grid()
            grid.add_column(width=_LABEL_WIDTH, no_wrap=True)
            grid.add_column(no_wrap=True)
            for name, track in tracks.items():
                grid.add_row(_label(name, track, name in troubled, lines), _chart(track, width - _LABEL_WIDTH, lines))
            return grid

        title = Text.assemble((f"{_clock(board.time)}  ", "dim"), (caption, "bold"), ("   Ctrl-C ends the demo", "dim"))
        shown = board.open_alerts[-_ALERT_LINES:] or board.alerts[-1:]
        alerts = [Text(_alert_line(alert), "green" if alert["closed"] else "bold red") for alert in shown]
        alerts = [*(alerts or [Text("No alerts", "green")]), *[Text()] * _ALERT_LINES][:_ALERT_LINES]
        return Group(
            line(title),
            line(_legend("A pump", "1 min")),
            charts(tracks),
            *map(line, alerts),
            line(_legend("A heat pump", "a day")),
            charts({"power": board.power} if board.power.readings else {}),
            line(Text(_energy_line(board), "bold")),
        )

    def _news(self, caption: str) -> list[str]:
        board, lines = self.board, []
        if caption != self._caption:
            lines.append(f"-- {caption}")
        lines += map(_alert_line, board.alerts[self._alerts_told :])
        self._caption, self._alerts_told = caption, len(board.alerts)
        if board.rows > max(self._rows_told, AHEAD) and time.monotonic() - self._told_at >= 1:
            if not self._rows_told:
                lines.append("Each channel: the forecast made 1 min before / what then happened")
            pairs = (
                f"{name} {track.past_forecasts[-1]:.2f} / {track.readings[-1]:.2f}"
                for name, track in board.tracks.items()
            )
            lines.append("  ".join([_clock(board.time), *pairs]))
            if len(board.days) > self._days_told:
                lines.append(f"Heat pump  {_energy_line(board)}")
            self._rows_told, self._days_told, self._told_at = board.rows, len(board.days), time.monotonic()
        return lines


def summary(board: Scoreboard) -> RenderableType:
    opened = sum(not alert["closed"] for alert in board.alerts)
    parts: list[RenderableType] = [f"\n{board.forecasts:,} forecasts and {counted(opened, 'alert')}."]
    latest = {name: track.forecasts[-1] for name, track in board.tracks.items()}
    rows = [[name, f"{c['skill']:.0%}", f"{c['coverage']:.0%}"] for name, c in latest.items() if c["skill"] is not None]
    if rows:
        scores = table([["Channel", "Error saved", "Inside the 90% band"], *rows], "<>>")
        parts += ["The pump lately, one step ahead, against repeating the last value:", scores]
    if pairs := list(itertools.pairwise(board.days[-_SCORED_DAYS - 1 :])):
        error = fmean(abs(day.forecast - day.used) for _, day in pairs)
        repeated = fmean(abs(before.used - day.used) for before, day in pairs)
        parts += [
            f"\nThe heat pump's last {counted(len(pairs), 'day')}, with weather and set point known in advance:",
            f"forecasts missed a day's energy by {error:.1f} kWh, and repeating the day before by {repeated:.1f}.",
        ]
    # After `make demo` it is not on the path.
    program = "streamforecast" if shutil.which("streamforecast") else f"{shlex.quote(sys.executable)} -m streamforecast"
    commands = [Text(f"  {program} {command}", "bold") for command in ("backtest FILE.csv", "inspect mqtt://HOST")]
    return Group(*parts, "\nNow with your own sensors:", *commands)


def _legend(machine: str, span: str) -> Text:
    return Text.assemble(
        (f"{machine:<{_LABEL_WIDTH}}", "italic"),
        ("⠒⠒ happened  ", HAPPENED),
        (f"⠒⠒ forecast, {span} before  ", FORECAST),
        ("⠐⠐ 90% band", BAND),
    )


def _energy_line(board: Scoreboard) -> str:
    if not (total := board.tomorrow):
        return "Learning its first day"
    line = "Tomorrow, at {:.0f} degrees: {point:.1f} kWh ({lower:.0f} to {upper:.0f}).".format(
        board.outside_tomorrow, **total
    )
    return line + (" Today: {:.1f} forecast, {:.1f} used.".format(*board.days[-1]) if board.days else "")


def _label(name: str, track: ChannelHistory, troubled: bool, lines: int) -> Text:
    point, skill = track.past_forecasts[-1], track.forecasts[-1]["skill"]
    texts = [
        Text.assemble((f"{name:<15}", "bold red" if troubled else "bold"), f"{track.readings[-1]:8.2f}"),
        Text("" if point is None else f"{'  forecast was':<15}{point:8.2f}", "cyan"),
        Text("" if skill is None else f"{'  skill':<15}{skill:8.0%}", "dim"),
    ]
    return Text("\n").join(texts[:lines])


def _chart(track: ChannelHistory, width: int, height: int) -> Text:
    """Each step is a character wide. The forecast runs on past a line that marks the present."""
    future = {key: track.forecasts[-1][key][:DAY_AHEAD] for key in ("point", "lower", "upper")}
    past = max(width - len(future["point"]), 2)
    readings, predicted = list(track.readings)[-past:], list(track.past_forecasts)[-past:]
    extent = [*track.readings, *future["point"]]
    low, span = min(extent), max(extent) - min(extent) or 1.0
    cells: dict[tuple[int, int], tuple[int, str]] = {}

    def draw(values: Sequence[float | None], first: int, style: str, *, solid: bool) -> None:
        heights = [None if value is None else (1 - (value - low) / span) * (4 * height - 1) for value in values]
        for column, (before, now) in enumerate(itertools.pairwise(heights), first + 1):
            if before is None or now is None:
                continue
            middle = (before + now) / 2
            for side, start, end in ((0, before, middle), (1, middle, now)) if solid else ((1, now, now),):
                for dot in (
                    range(round(min(start, end)), round(max(start, end)) + 1) if abs(start - end) > 1 else [round(end)]
                ):
                    bits, owner = cells.get((dot // 4, column), (0, style))
                    cells[dot // 4, column] = ((bits if owner == style else 0) | _DOTS[side][dot % 4], style)

    first = past - len(readings)
    for edge in ("lower", "upper"):
        draw([readings[-1], *future[edge]], past - 1, BAND, solid=False)
    draw(predicted, first, FORECAST, solid=False)
    draw([readings[-1], *future["point"]], past - 1, FORECAST, solid=True)
    draw(readings, first, HAPPENED, solid=True)
    chart = Text()
    for line in range(height):
        for column in range(width):
            bits, style = cells.get((line, column), (0, ""))
            if column == past and not bits:
                chart.append("│", "dim")
            else:
                chart.append(chr(_BRAILLE + bits), style)
        chart.append("\n" * (line < height - 1))
    return chart


def _alert_line(alert: dict[str, Any]) -> str:
    return f"{_clock(alert['time'])}  {'Closed' if alert['closed'] else 'ALERT'} ({alert['kind']}) {alert['message']}"


def _clock(iso: str | None) -> str:
    return (iso or "")[11:19]
