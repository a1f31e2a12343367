"""What we know of each edge node: its births, and how far its messages have counted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from ..record import MAX_VALUES, Record, Unreadable, check_count
from .metrics import Birth, Definition, MetricReader, definitions
from .schema import MALFORMED, parse
from .topics import Address, address

MAX_NODES, MAX_METRICS = 10_000, 500_000
_SEQUENCE_LENGTH = 256
_NO_BIRTH = Birth()

NO_BIRTH = "its data does not fit any birth that we have heard"
GAP = "some of its messages were lost"
RESTORED = "its last birth is from before our start"


class Update(NamedTuple):
    """What one message says."""

    stream: str
    records: Sequence[Record] = ()
    history: Sequence[Record] = ()
    left_out: str | None = None  # why some of it is not used
    died: bool = False
    node: str = ""
    doubt: str | None = None  # why the node's births should be asked for again


@dataclass
class _Node:
    births: dict[str, Birth] = field(default_factory=dict)  # by stream
    session: int | None = None  # bdSeq, which pairs a death with its birth
    sequence: int | None = None
    restored: bool = False


class Nodes:
    """`save(stream, birth)` gets each change to the births as a JSON value, or None. `restore` takes them back."""

    def __init__(self) -> None:
        self.save: Callable[[str, Any], object] = lambda stream, birth: None
        self._nodes: dict[str, _Node] = {}
        self._metrics = 0
        self._latest: tuple[tuple[str, bytes, float], Update] | None = None

    def restore(self, saved: Mapping[str, Any]) -> None:
        for stream, stored in saved.items():
            node = self._nodes.setdefault("/".join(stream.split("/")[:2]), _Node(restored=True))
            node.births[stream] = Birth(Definition(*row) for row in stored["metrics"])
            node.session = stored.get("session", node.session)
            self._metrics += _size(node.births[stream])

    def read(self, topic: str, data: bytes, retained: bool, arrival: float) -> Update:
        """Reading a message again, as is done for each stream that takes it, changes nothing."""
        if self._latest and self._latest[0] == (topic, data, arrival):
            return self._latest[1]
        if not (sender := address(topic)):
            raise Unreadable(f"{MALFORMED}: a topic that is not GROUP/KIND/NODE or GROUP/KIND/NODE/DEVICE")
        payload = parse(data)
        check_count(len(payload.metrics))
        if sender.action != "DEATH" and not payload.metrics and not payload.HasField("seq"):
            raise Unreadable(MALFORMED)  # Much else, such as a short text, is valid as fields that we do not know.
        update = self._update(sender, self._node(sender.node), payload, retained)
        self._latest = (topic, data, arrival), update
        return update

    def _node(self, name: str) -> _Node:
        if name not in self._nodes:
            if len(self._nodes) >= MAX_NODES:
                raise Unreadable(f"more than {MAX_NODES:,} Sparkplug nodes")
            self._nodes[name] = _Node()
        return self._nodes[name]

    def _update(self, sender: Address, node: _Node, payload: Any, retained: bool) -> Update:
        action, _, stream = sender
        if (action, stream) == ("DEATH", sender.node):
            if node.session not in (None, _session(payload)):
                return Update(stream, left_out="the death of another connection than that of the last birth")
            self._forget(node)
            return Update(stream, died=True)
        if action == "BIRTH":
            self._learn(node, stream, payload, is_node=stream == sender.node)
        doubt = None if retained else self._count(node, payload)
        if action == "DEATH":
            return Update(stream, died=True, node=sender.node, doubt=doubt)
        reader = MetricReader(node.births.get(stream, _NO_BIRTH))
        records = reader.records(payload, is_birth=action == "BIRTH")
        left_out = None
        if reader.unknown and action == "DATA":
            doubt, left_out = NO_BIRTH, "Sparkplug data that waits for its node's next birth"
        return Update(stream, records, reader.history(), left_out, node=sender.node, doubt=doubt)

    def _count(self, node: _Node, payload: Any) -> str | None:
        before, node.sequence = node.sequence, payload.seq if payload.HasField("seq") else None
        if node.restored:
            node.restored = False
            return RESTORED
        if before is None or node.sequence is None:
            return None
        return GAP if (node.sequence - before) % _SEQUENCE_LENGTH > 1 else None

    def _learn(self, node: _Node, stream: str, payload: Any, *, is_node: bool) -> None:
        """An older birth goes first: if this one is refused, its aliases must not be read as the older one's."""
        self._forget(node, None if is_node else stream)
        birth = Birth(islice(definitions(payload.metrics), MAX_VALUES + 1))
        check_count(len(birth.definitions))
        if self._metrics + _size(birth) > MAX_METRICS:
            raise Unreadable(f"more than {MAX_METRICS:,} Sparkplug metrics in all births")
        own = {"session": _session(payload)} if is_node else {}
        self.save(stream, {"metrics": birth.definitions} | own)
        node.births[stream], node.session = birth, own.get("session", node.session)
        self._metrics += _size(birth)

    def _forget(self, node: _Node, only: str | None = None) -> None:
        for stream in [only] if only else list(node.births):
            if stream in node.births:
                self.save(stream, None)
                self._metrics -= _size(node.births.pop(stream))
        if not only:
            node.session, node.sequence, node.restored = None, None, False


def _size(birth: Birth) -> int:
    return len(birth.definitions) + 1


def _session(payload: Any) -> int | None:
    found = (metric.long_value or metric.int_value for metric in payload.metrics if metric.name == b"bdSeq")
    return next(found, None)
