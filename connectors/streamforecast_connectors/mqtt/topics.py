"""Topic filters, and names made safe for use in a topic."""

import functools
import hashlib
import itertools
import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

MAX_TOPIC_BYTES = 65_535
# Mosquitto drops a client that publishes to a topic of more than 200 levels.
_MAX_NAME_LEVELS = 100
# What the strictest broker, AWS IoT, allows.
SAFE_LEVELS, SAFE_BYTES = 8, 256

_NONCHARACTERS = "".join(chr(plane + last) for plane in range(0, 0x110000, 0x10000) for last in (0xFFFE, 0xFFFF))
_ILLEGAL = rf"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef{_NONCHARACTERS}]"
_NEEDS_ESCAPE = re.compile(rf"[+#]|%(?=[0-9A-Fa-f]{{2}})|{_ILLEGAL}")


@functools.lru_cache(maxsize=16_384)
def escape(name: str) -> str:
    """Percent-encode wildcards and whatever else a broker refuses in a topic. Ordinary names stay as they are."""
    escaped = _NEEDS_ESCAPE.sub(lambda match: quote(match[0], errors="surrogatepass"), name)
    return escaped if escaped.count("/") < _MAX_NAME_LEVELS else escaped.replace("/", "%2F")


def unescape(text: str) -> str:
    return unquote(text, errors="surrogatepass")


def shorten(topic: str) -> str:
    """A topic that every broker takes, with the same first levels. Different topics stay different."""
    *parents, rest = topic.split("/", SAFE_LEVELS - 1)
    flat = "/".join([*parents, rest.replace("/", "%2F")]).encode()
    if len(flat) <= SAFE_BYTES:
        return flat.decode()
    digest = f"~{hashlib.sha256(flat).hexdigest()[:12]}"
    return flat[: SAFE_BYTES - len(digest)].decode(errors="ignore") + digest


def check_filter(topic_filter: str) -> str:
    """Return the filter, or raise ValueError with what is wrong with it."""
    *parents, last = topic_filter.split("/")
    if not topic_filter or len(topic_filter.encode(errors="replace")) > MAX_TOPIC_BYTES:
        raise ValueError("a topic filter takes 1 to 65,535 bytes; '#' stands for every topic")
    if re.search(_ILLEGAL, topic_filter):
        raise ValueError(f"the topic filter {topic_filter!r} holds a control character")
    if "#" in parents or any(len(level) > 1 and ("+" in level or "#" in level) for level in [*parents, last]):
        raise ValueError(
            f"in the topic filter {topic_filter!r}, '+' must be a whole level and '#' the last one, as in 'plant/+/#'"
        )
    if topic_filter.startswith("$share/"):
        raise ValueError("a $share subscription deals a stream's messages out to several clients; use a plain filter")
    return topic_filter


@functools.lru_cache(maxsize=4096)
def filter_pattern(topic_filter: str) -> re.Pattern[str]:
    """A pattern whose `match` accepts the topics that the filter does."""
    levels = topic_filter.split("/")
    rest = ""
    if levels[-1] == "#":
        levels.pop()
        rest = "(?:/.*)?" if levels else ".*"
    not_system = r"(?!\$)" if topic_filter[0] in "+#" else ""
    body = "/".join("[^/]*" if level == "+" else re.escape(level) for level in levels)
    return re.compile(rf"{not_system}{body}{rest}\Z", re.DOTALL)


def without_covered(filters: Iterable[str]) -> list[str]:
    """Leave out each filter that another includes, since a broker may deliver a message once for each."""
    unique = list(dict.fromkeys(filters))
    wild = [wide for wide in unique if "+" in wide or "#" in wide]
    return [narrow for narrow in unique if not any(wide != narrow and _covers(wide, narrow) for wide in wild)]


def _covers(wide: str, narrow: str) -> bool:
    if narrow.endswith("#") and (not wide.endswith("#") or wide.count("/") > narrow.count("/")):
        return False
    return bool(filter_pattern(wide).match(narrow))


def without_overlaps(filters: Iterable[str]) -> list[str]:
    """Filters that match all that these do, but no topic twice. Two that overlap become one wider filter."""
    result = without_covered(filters)
    while True:
        wild = [text for text in result if "+" in text or "#" in text]
        if not (pair := next((pair for pair in itertools.combinations(wild, 2) if _overlap(*pair)), None)):
            return result
        result = without_covered([*(text for text in result if text not in pair), _common(*pair)])


def _overlap(one: str, other: str) -> bool:
    if one.startswith("$") != other.startswith("$"):
        return False
    for ours, theirs in itertools.zip_longest(one.split("/"), other.split("/")):
        if "#" in (ours, theirs):
            return True
        if None in (ours, theirs) or (ours != theirs and "+" not in (ours, theirs)):
            return False
    return True


def _common(one: str, other: str) -> str:
    levels: list[str] = []
    for ours, theirs in itertools.zip_longest(one.split("/"), other.split("/")):
        if "#" in (ours, theirs):
            return "/".join([*levels, "#"])
        levels.append(ours if ours == theirs else "+")
    return "/".join(levels)
