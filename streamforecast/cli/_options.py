"""Options that several commands share. Each group reaches its command as one argument."""

import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]


def _group(argument: str, build: Callable[..., Any], *options: click.Option) -> Callable[[Command], Command]:
    """A decorator that adds `options`, and passes `build(**those given)` to the command as `argument`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gather(**values: Any) -> Any:
            taken = {str(option.name): values.pop(str(option.name)) for option in options}
            given = {name: value for name, value in taken.items() if value not in (None, (), {})}
            return command(**values, **{argument: build(**given)})

        gather.__dict__["__click_params__"] = [*getattr(command, "__click_params__", []), *reversed(options)]
        return gather

    return decorate


def by_channel(parse: Callable[[str], Any]) -> Callable[..., dict[str, Any]]:
    def pair(text: str) -> tuple[str, Any]:
        name, _, value = text.rpartition("=")
        if not name:
            raise ValueError(text)
        return name, parse(value)

    return _table(pair)


def _table(parse: Callable[[str], tuple[str, Any]]) -> Callable[..., dict[str, Any]]:
    def callback(ctx: click.Context, option: click.Option, texts: tuple[str, ...]) -> dict[str, Any]:
        table: dict[str, Any] = {}
        for text in texts:
            try:
                table.update([parse(text)])
            except ValueError:
                raise click.BadParameter(f"write {option.metavar}, not {text!r}") from None
        return table

    return callback


def _values_by_channel(ctx: click.Context, option: Any, pairs: tuple[str, ...]) -> dict[str, list[float]] | None:
    values: dict[str, list[float]] = {}
    for pair in pairs:
        for name, numbers in by_channel(lambda text: [*map(float, text.split(","))])(ctx, option, (pair,)).items():
            values.setdefault(name, []).extend(numbers)
    return values or None


def _range(text: str) -> tuple[float | None, float | None]:
    low, high = (float(end) if end.strip() else None for end in text.split(":"))
    return low, high


def _rule(text: str) -> tuple[str, str, dict[str, Any]]:
    """The parts of `NAME=VALUE,key=value,...`."""
    head, *rest = re.split(r",\s*(\w+)=", text)
    name, _, value = head.rpartition("=")
    if not name:
        raise ValueError(text)
    return name, value, dict(zip(rest[::2], rest[1::2], strict=True))


def _limit(text: str) -> tuple[str, Any]:
    name, ends, rule = _rule(text)
    if "clear" in rule:
        rule["clear"] = [float(level) for level in rule["clear"].split(":") if level.strip()]
    return name, dict(zip(("low", "high"), _range(ends), strict=True)) | rule


def _cycle(text: str) -> tuple[str, Any]:
    name, level, rule = _rule(text)
    return name, {"above": float(level), **rule}


def _alarm(text: str) -> tuple[str, bool]:
    return text.removesuffix("=false").removesuffix("=true"), not text.endswith("=false")


def _kinds_off(ctx: click.Context, option: click.Option, texts: tuple[str, ...]) -> dict[str, Any]:
    off: dict[str, Any] = {}
    for name, _, kind in (text.rpartition("=") for text in texts):
        off[kind] = off.get(kind) is True or not name or [*off.get(kind, ()), name]
    return off


def _steps_or_span(ctx: click.Context, option: click.Option, text: str | None) -> int | str | None:
    return int(text) if text and text.removeprefix("-").isdecimal() else text


def _names(ctx: click.Context, option: click.Option, text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def _file_options(**given: Any) -> Any:
    from streamforecast_connectors.files import FileOptions

    return FileOptions(**given)


def _option(*names: str, **attributes: Any) -> click.Option:
    return click.Option(names, **attributes)


def _repeated(flag: str, name: str, metavar: str, callback: Callable[..., Any], help: str) -> click.Option:
    return _option(flag, name, metavar=metavar, multiple=True, callback=callback, help=help)


def _per_channel(flag: str, name: str, metavar: str, parse: Callable[[str], Any], help: str) -> click.Option:
    return _repeated(flag, name, f"NAME={metavar}", by_channel(parse), help)


_CLOCK = (
    _option("--period", metavar="SPAN", help="Length of a step, such as 10s or 5m.  [default: found from the times]"),
    _option("--clock", type=click.Choice(["grid", "sequence"]), help="A step is one period, or one row."),
)

model_options = _group(
    "settings",
    dict,
    _option("--horizon", metavar="N", callback=_steps_or_span, help="Steps ahead, or a span like 30m.  [default: 12]"),
    _option("--level", type=float, metavar="P", help="Share of readings that the intervals hold.  [default: 0.9]"),
    *_CLOCK,
    _per_channel("--kind", "kinds", "KIND", str, "A channel is a gauge, counter, rate, angle or state."),
    _per_channel("--bounds", "bounds", "LOW:HIGH", _range, "Values that a channel cannot leave; one end may be empty."),
    _repeated(
        "--limit",
        "limits",
        "NAME=LOW:HIGH",
        _table(_limit),
        "Warn before a channel crosses these; one end may be empty. May go on with ,for=15m ,clear=LEVEL ,when=NAME.",
    ),
    _repeated("--alarm", "alarms", "NAME[=false]", _table(_alarm), "A contact that signals an alarm."),
    _repeated("--cycle", "cycles", "NAME=LEVEL", _table(_cycle), "Say when a machine that worked above it is done."),
    _repeated("--no-alert", "ignore_alerts", "[NAME=]KIND", _kinds_off, "Switch a kind of alert off."),
    _per_channel(
        "--aggregate", "aggregate", "HOW", str, "How a step sums up its readings: mean, min, max, sum or last."
    ),
    _option(
        "--input", "inputs", metavar="NAME", multiple=True, help="Explains the others; its future counts as known."
    ),
    _option("--holidays", metavar="REGION", help="Whose public holidays count, such as DE or DE-BY."),
    _option("--window", type=int, metavar="N", help="Samples that an SVR holds."),
    _option("--experts", metavar="A,B", callback=_names, help="Use only these experts."),
)
"""Passes `settings`: a dict of the stream settings that were given."""

missing_option = click.option(
    "--missing",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_values_by_channel,
    help="A number that means no reading, such as temp=-127; may be repeated.",
)
"""For live streams. A file has its own."""

clock_options = _group("settings", dict, *_CLOCK)

file_options = _group(
    "options",
    _file_options,
    _option("--channel", "channels", metavar="NAME", multiple=True, help="Take only this channel; may be repeated."),
    _option("--ignore", metavar="NAME", multiple=True, help="Leave this channel out; may be repeated."),
    _option("--missing", metavar="[NAME=]VALUE", multiple=True, help="What means no reading, as -200 or temp=-127."),
    _option("--time", metavar="COLUMN", multiple=True, help="The time column (twice for date and time), or none."),
    _option(
        "--time-format",
        metavar="FORMAT",
        help="day-first, month-first, year-first, epoch, excel, s, ms, us, ns, min, h, d, or a strptime format.",
    ),
    _option("--timezone", metavar="ZONE", help="Zone of times that name none.  [default: this machine's]"),
    _option("--entity", metavar="COLUMN", multiple=True, help="The column that names each row's sensor, or none."),
    _option("--order", type=click.Choice(["file", "time"]), help="Take the rows as they stand, or sort them by time."),
    _option("--header", type=click.IntRange(min=0), metavar="LINE", help="Line of the column names; 0 for none."),
    _option("--sheet", metavar="NAME", help="A workbook's sheet.  [default: the one with most numbers]"),
    _option("--separator", metavar="CHAR", help="What parts the fields: a character, tab or space."),
    _option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    _option("--encoding", metavar="NAME", help="Text encoding, if not Unicode or Windows-1252."),
)
"""Passes `options`: a FileOptions."""

_FILE = click.Path(exists=True, dir_okay=False)
login_options = _group(
    "login",
    dict,
    _option("--username", help="The user name at the broker."),
    _option("--password-file", type=_FILE, help="A file that holds the password. Or set STREAMFORECAST_MQTT_PASSWORD."),
    _option("--ca-file", type=_FILE, help="The certificate that signed the broker's.  [default: the system's]"),
    _option("--cert-file", type=_FILE, help="A client certificate."),
    _option("--key-file", type=_FILE, help="The client certificate's key."),
)
"""Passes `login`: keyword arguments for `Broker.from_url`."""


def fleet_options(command: Command) -> Command:
    """Passes `workers` and `scheduler`, each None unless given."""
    workers = click.option("--workers", type=click.IntRange(1, 1024), metavar="N", help="Use N local processes.")
    scheduler = click.option("--scheduler", metavar="ADDRESS", help="Use the workers of a Dask cluster.")
    return workers(scheduler(command))


def state_options(command: Command) -> Command:
    """Passes `state_dir`: the one given, or that of the config, or the default."""

    @click.option("--state-dir", metavar="DIR", help="The daemon's state folder.  [default: your state folder]")
    @click.option("--config", metavar="FILE", help="The daemon's config, to find its state folder.")
    @wraps(command)
    def find(state_dir: str | None, config: str | None, **values: Any) -> Any:
        from streamforecast.daemon.config import load_config

        return command(state_dir=Path(state_dir).expanduser() if state_dir else load_config(config).state_dir, **values)

    return find
