"""The daemon as a Sparkplug host: it stores the nodes' births and, if it may, asks for them again."""

import math
import time
from typing import TYPE_CHECKING

from streamforecast_connectors.mqtt import Connection
from streamforecast_connectors.payloads.sparkplug import GAP, NO_BIRTH, rebirth_request

if TYPE_CHECKING:
    from streamforecast.daemon.service import Service

REBIRTH_SECONDS = 60.0  # between two requests to one node
_BIRTH = "birth of "
_COUNTERS = {GAP: "sparkplug_gaps", NO_BIRTH: "sparkplug_unknown_metrics"}


class SparkplugHost:
    def __init__(self, service: "Service", connection: Connection) -> None:
        self._health, self._connection = service.health, connection
        self._may_ask = service.config.mqtt.sparkplug_rebirth
        self._asked: dict[str, float] = {}
        journal, nodes = service.store.journal, service.router.decoder.nodes
        nodes.restore(journal.facts(_BIRTH))
        # A node is born with all its devices at once. They are synced with their readings, not one by one.
        nodes.save = lambda stream, birth: journal.set_fact(_BIRTH + stream, birth, sync=False)

    def doubt(self, node: str, why: str) -> None:
        if counter := _COUNTERS.get(why):
            if self._may_ask:
                cure = "it is asked for a rebirth"
            elif why == NO_BIRTH:
                cure = "that data waits for its next birth: restart the node, or set mqtt.sparkplug_rebirth"
            else:
                cure = "a held value may be out of date until it next changes"
            self._health.warn(counter, f"Sparkplug node {node!r}: {why}, so {cure}")
        if self._may_ask and time.monotonic() > self._asked.get(node, -math.inf) + REBIRTH_SECONDS:
            self._asked[node] = time.monotonic()
            self._connection.publish(*rebirth_request(node, time.time()), qos=0)
