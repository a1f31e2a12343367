"""The settings of a daemon, read from TOML or given in code. Every error names the key at fault."""

import difflib
import math
import os
import re
import tomllib
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictFloat, StrictInt, ValidationInfo
from streamforecast_connectors.mqtt import Broker, check_filter, escape
from streamforecast_connectors.payloads import Device
from streamforecast_connectors.payloads.sparkplug import whole_node

from streamforecast.daemon.sources.patterns import STREAM, Pattern
from streamforecast.daemon.storage.folder import default_folder
from streamforecast.streams import StreamSettings, parse_duration

MAX_FILE_BYTES = 4 << 20
MAX_NAME_LENGTH = 512
TOKEN_VARIABLE = "STREAMFORECAST_WEB_TOKEN"
INFLUXDB_TOKEN_VARIABLE = "STREAMFORECAST_INFLUXDB_TOKEN"
NOTIFY_VARIABLE = "STREAMFORECAST_NOTIFY_URL"


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    if "\0" in str(path):
        raise ValueError("a path cannot hold a null character")
    return Path((info.context or {}).get("folder", ""), os.path.expanduser(path))  # noqa: PTH111 (never raises)


def _range(value: Any) -> Any:
    """TOML has no null, so an open end is `inf`, or is left out of `{low = ..., high = ...}`."""
    if isinstance(value, dict) and value.keys() <= {"low", "high"}:
        value = [value.get("low"), value.get("high")]
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("write [LOW, HIGH], {low = LOW} or {high = HIGH}")
    return [None if end == open_end else end for end, open_end in zip(value, (-math.inf, math.inf), strict=True)]


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is no time zone; write one such as 'Europe/Berlin'") from None


def _prefix(text: str) -> str:
    if escape(text) != text or text.startswith("$") or "" in text.split("/"):
        raise ValueError("write a plain topic with no wildcard and no slash at either end, such as 'streamforecast'")
    return text


def _http_url(text: str) -> str:
    """The error never quotes it, since it may hold a secret."""
    with suppress(ValueError):
        url = urlsplit(text)
        is_plain = "@" not in text and not url.query and not url.fragment and text.isprintable() and " " not in text
        if is_plain and url.scheme in ("http", "https") and (url.hostname or "").encode("idna") and url.port != 0:
            return text
    raise ValueError("write http://HOST:8086 or https://HOST, with no password or query")


def _read_secret(key: str, file: Path | None, variable: str) -> str | None:
    try:
        secret = (file.read_text("utf-8-sig") if file else os.environ.get(variable, "")).strip()
    except UnicodeDecodeError:
        raise ValueError(f"{key}: {file} is not UTF-8 text; save it as UTF-8") from None
    if file and not secret:
        raise ValueError(f"{key}: {file} is empty; fill it, or leave the key out")
    return secret or None


def _no_url(path: Any) -> Any:
    """An error about a missing file would quote it."""
    if "://" in str(path):
        raise ValueError("this names a file that holds the URL; for the URL itself, the key is url")
    return path


def _plans(plans: dict[str, Any]) -> dict[str, Any]:
    for name, source in StreamSettings(plans=plans).plans.items():
        if not set("+#{").isdisjoint(check_filter(source["topic"])) or source["topic"].startswith("$share/"):
            raise ValueError(f"the plan of {name!r} needs one topic, with no wildcard")
    return plans


def _pattern(text: str) -> str:
    Pattern(text)
    return text


_one_or_more = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
File = Annotated[Path, AfterValidator(_beside_config)]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
Count = Annotated[StrictInt, Field(ge=1, le=10**12)]
Range = Annotated[tuple[StrictFloat | None, StrictFloat | None], BeforeValidator(_range)]
Filters = Annotated[list[Annotated[str, AfterValidator(check_filter)]], _one_or_more]


class _Table(pydantic.BaseModel, extra="forbid", hide_input_in_errors=True):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(str(key)[:100], cls.model_fields, 1)
                cure = f"did you mean {close[0]!r}?" if close else f"the keys here are {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {key!r}; {cure}")
        return table


class _StreamKeys(_Table):
    """What may be set for every stream at the top, and again for some. StreamSettings holds the defaults."""

    horizon: Any = None
    period: Any = None
    stale_after: Any = None
    silent_after: Any = None
    hold: Any = None
    level: StrictFloat | None = None
    clock: str | None = None
    window: StrictInt | None = None
    virtual: Any = None
    experts: Annotated[list[Any], _one_or_more] | None = None  # In code, also classes and river regressors.
    channels: Annotated[list[Name], _one_or_more] | None = None
    rename: dict[str, Name] | None = None
    kinds: dict[str, str] | None = None
    units: dict[str, Annotated[str, Field(max_length=32)]] | None = None
    bounds: dict[str, Range] | None = None
    limits: dict[str, Any] | None = None
    alarms: Annotated[Any, _one_or_more] = None
    cycles: dict[str, Any] | None = None
    ignore_alerts: Annotated[Any, _one_or_more] = None
    aggregate: dict[str, str] | None = None
    missing: Any = None
    inputs: Annotated[list[Name], _one_or_more] | None = None
    plans: Annotated[dict[Name, Any], AfterValidator(_plans)] | None = None
    totals: Annotated[list[str], _one_or_more] | None = None
    holidays: str | None = None

    @property
    def stream_keys(self) -> dict[str, Any]:
        keys = _StreamKeys.model_fields
        return {key: value for key in keys if (value := getattr(self, key)) is not None}

    @pydantic.model_validator(mode="after")
    def _check_stream_keys(self) -> Self:
        StreamSettings(**self.stream_keys)
        return self


class StreamTable(_StreamKeys):
    name: Name | None = None
    topics: Annotated[list[Annotated[str, AfterValidator(_pattern)]], _one_or_more] = []
    model: File | None = None

    @cached_property
    def patterns(self) -> list[Pattern]:
        return [Pattern(text) for text in self.topics]

    @property
    def joins(self) -> bool:
        """Whether several topics can make one stream."""
        named = self.name or any(pattern.names_stream for pattern in self.patterns)
        return bool(named) and (len(self.patterns) > 1 or any(pattern.gathers for pattern in self.patterns))

    @pydantic.model_validator(mode="after")
    def _check_naming(self) -> Self:
        if self.name is None and not self.topics:
            raise ValueError("give the stream a name, topics, or both")
        named_by_topic = [pattern.names_stream for pattern in self.patterns]
        if self.name and STREAM in self.name and not (self.topics and all(named_by_topic)):
            raise ValueError(f"name holds {STREAM}, so each of its topics must too")
        if self.name and STREAM not in self.name and any(named_by_topic):
            raise ValueError(f"topics hold {STREAM}, so leave name out, or write it as 'pump-{STREAM}'")
        if not self.name and any(pattern.names_channel and not pattern.names_stream for pattern in self.patterns):
            raise ValueError(f"topics name a channel but no stream: add a name, or {STREAM}")
        return self


class Mqtt(_Table):
    username: str | None = None
    password_file: File | None = None
    ca_file: File | None = None
    cert_file: File | None = None
    key_file: File | None = None
    clean_session: StrictBool = False
    commands: StrictBool = False
    sparkplug_rebirth: StrictBool = False


class Web(_Table):
    enabled: StrictBool | None = None  # `run` reads None as yes, and an embedded daemon as no
    host: str = "127.0.0.1"
    port: Annotated[StrictInt, Field(ge=0, le=65_535)] = 8765
    token_file: File | None = None

    def read_token(self) -> str | None:
        return _read_secret("web.token_file", self.token_file, TOKEN_VARIABLE)


class InfluxDb(_Table):
    url: Annotated[str, AfterValidator(_http_url)] = "http://127.0.0.1:8086"
    database: Name | None = None
    bucket: Name | None = None
    org: Name | None = None
    username: Name | None = None
    token_file: File | None = None
    ca_file: File | None = None

    @pydantic.model_validator(mode="after")
    def _check_place(self) -> Self:
        if bool(self.database) == bool(self.bucket):
            raise ValueError("give a database (InfluxDB 1 and 3) or a bucket and its org (InfluxDB 2)")
        return self

    def read_token(self) -> str | None:
        token = _read_secret("influxdb.token_file", self.token_file, INFLUXDB_TOKEN_VARIABLE)
        if token and not (token.isprintable() and (token.isascii() or self.username)):
            raise ValueError("influxdb: the token must be one line of plain characters")
        return token


class Notify(_Table):
    url: pydantic.SecretStr | None = None
    url_file: Annotated[File, BeforeValidator(_no_url)] | None = None
    severity: Literal["info", "warning", "critical"] | None = None
    streams: Annotated[list[Name], _one_or_more, Field(min_length=1)] = ["*"]
    closed: StrictBool = True
    group: Annotated[float, BeforeValidator(lambda span: parse_duration(span))] = 15.0

    @pydantic.model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.url is not None and self.url_file:
            raise ValueError("give url or url_file, not both")
        return self

    def read_url(self) -> str:
        given = None if self.url is None else self.url.get_secret_value().strip()
        url = _read_secret("url_file", self.url_file, NOTIFY_VARIABLE) if given is None else given
        if not url:
            raise ValueError(f"give a url_file or a url, or set {NOTIFY_VARIABLE}")
        if re.search(r"\n|\s\w+://", url):
            raise ValueError("give one URL alone; each destination has a [[notify]] table of its own")
        return url


class Capacity(_Table):
    streams: Count = 5000
    channels: Count = 10_000
    channels_per_stream: Annotated[StrictInt, Field(ge=1, le=1024)] = 256
    memory_mb: Annotated[Count | None, BeforeValidator(lambda size: None if size == "auto" else size)] = None
    journal_mb: Count = 1024
    stored_rows: Annotated[StrictInt, Field(ge=8192, le=10**12)] = 100_000
    idle_after: Annotated[float, BeforeValidator(lambda span: parse_duration(span))] = 2 * 3600


class Config(_StreamKeys):
    broker: str | None = None
    topics: Filters = []
    ignore: Filters = []
    prefix: Annotated[Name, AfterValidator(_prefix)] = "streamforecast"
    state_dir: File = Field(default_factory=default_folder)
    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    home_assistant: StrictBool = False
    plain_topics: StrictBool | list[Name] = False
    influxdb: InfluxDb | None = None
    notify: list[Notify] = []
    workers: Annotated[StrictInt, Field(ge=1, le=1024)] | None = None
    scheduler: Name | None = None
    mqtt: Mqtt = Mqtt()
    web: Web = Web()
    capacity: Capacity = Capacity()
    streams: list[StreamTable] = []
    devices: list[Device] = []

    @pydantic.model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.workers and self.scheduler:
            raise ValueError("give workers or scheduler, not both")
        names = set()
        for number, table in enumerate(self.streams, start=1):
            try:
                self.settings([table])
                if table.name and table.name in names:
                    raise ValueError(f"name: {table.name!r} has a table already; list all its topics there")
            except ValueError as error:
                raise ValueError(f"streams[{number}]: {error}") from None
            names.add(table.name)
        return self

    def settings(self, tables: list[StreamTable]) -> StreamSettings:
        """The top of the config, overridden by each table in turn. Settings by channel add up."""
        keys = dict(self.stream_keys)
        for table in tables:
            for key, value in table.stream_keys.items():
                keys[key] = {**keys.get(key, {}), **value} if isinstance(value, dict) else value
        return StreamSettings(**keys, timezone=self.timezone, joined=any(table.joins for table in tables))

    @property
    def zone(self) -> ZoneInfo | None:
        return ZoneInfo(self.timezone) if self.timezone else None

    @property
    def filters(self) -> list[str]:
        """Everything to subscribe to for readings and plans."""
        named = [*self.topics, *(pattern.filter for table in self.streams for pattern in table.patterns)]
        return [*map(whole_node, named), *sorted(self.plan_topics)]

    @property
    def plan_sources(self) -> list[tuple[str, dict[str, Any]]]:
        """Each input that has a plan, with where that comes from."""
        return [
            pair for table in (self, *self.streams) for pair in StreamSettings(plans=table.plans or {}).plans.items()
        ]

    @property
    def plan_topics(self) -> set[str]:
        return {source["topic"] for _, source in self.plan_sources}

    def find_broker(self) -> Broker | None:
        """Reads the password and the certificates."""
        if self.broker is None:
            return None
        try:
            return Broker.from_url(
                self.broker, **self.mqtt.model_dump(exclude={"clean_session", "commands", "sparkplug_rebirth"})
            )
        except ValueError as error:
            raise ValueError(f"broker: {error}") from None


def load_config(path: str | os.PathLike[str] | None = None, **keys: Any) -> Config:
    """Read a TOML file, if one is given, and lay `keys` over it. Raises ValueError."""
    stored = _validate(_read(Path(path)), Path(path)) if path is not None else Config()
    given = _validate(keys, None)
    changes = {key: getattr(given, key) for key in keys}
    for key, table in changes.items():
        if isinstance(table, _Table) and getattr(stored, key):
            changes[key] = getattr(stored, key).model_copy(update=table.model_dump(exclude_unset=True))
    if given.workers or given.scheduler:
        changes |= {"workers": given.workers, "scheduler": given.scheduler}
    return _validate({key: getattr(stored, key) for key in stored.model_fields_set} | changes, None)


def _read(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"{path}: a config file may hold {MAX_FILE_BYTES >> 20} MB at most")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None


def _validate(keys: dict[str, Any], path: Path | None) -> Config:
    try:
        return Config.model_validate(keys, context={"folder": path.parent if path else ""})
    except pydantic.ValidationError as failure:
        error = failure.errors()[0]
        key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in error["loc"])[1:]
        cause = error["msg"].removeprefix("Value error, ")
        if error["loc"] in (("streams",), ("devices",), ("notify",)):
            cause = f"write each as [[{key}]], with double brackets"
        raise ValueError(": ".join(str(part) for part in (path, key, cause) if part)) from None
