"""paho's client, with fewer hand-overs between threads and less work for each message.

All use of paho's private parts is in this file. pyproject.toml bounds its version, and test_client.py checks each use.
"""

import functools
import socket
import threading
import time
from collections import deque
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import MalformedPacket
from paho.mqtt.reasoncodes import ReasonCode

_READ_BYTES = 1 << 16
_JOINED_BYTES = 1 << 18  # Packets are joined up to this size.
_NO_PROPERTIES = b"\0"


def tcp_socket(stream: Any) -> socket.socket:
    """The socket under what paho reads from, which may be a WebSocket."""
    return stream if isinstance(stream, socket.socket) else stream._socket


@functools.cache
def _answer(code: int) -> ReasonCode:
    return ReasonCode(PacketTypes.PUBACK, identifier=code)


def _first_body(packets: bytearray) -> slice | None:
    """What follows the first packet's type and length, if all of it has come."""
    length = 0
    for place, byte in enumerate(packets[1:5]):
        length |= (byte & 127) << 7 * place
        if byte < 128:
            return slice(place + 2, place + 2 + length) if len(packets) >= place + 2 + length else None
    if len(packets) > 4:
        raise ValueError("a packet's length takes more than four bytes")
    return None


class Client(paho.Client):
    """For `manual_ack` only."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._unread = bytearray()
        self.confirmed: deque[tuple[int, ReasonCode]] = deque()  # the packet id of each `send`, and the answer
        self._owner = threading.current_thread()  # which calls `loop`
        self._using_socket = threading.RLock()  # Neither TLS nor a half-written packet allows two threads.
        self._writing = threading.RLock()  # The other is held in callbacks, which may be waiting for an `ack`.

    def write_now(self) -> None:
        """Send what is queued from this thread, unless the one in `loop` is at work and so about to."""
        if self._using_socket.acquire(blocking=False):
            try:
                self.loop_write()
            finally:
                self._using_socket.release()

    def send(self, topic: str, payload: bytes, qos: int, retain: bool) -> int:
        """Publish, and return the packet id. At QoS 1 paho keeps no record, since we send again by ourselves."""
        if not qos:
            return self.publish(topic, payload, qos, retain).mid
        self._send_publish(packet_id := self._mid_generate(), topic.encode(), payload, qos, retain)
        return packet_id

    def loop_read(self, max_packets: int = 1) -> MQTTErrorCode:
        with self._using_socket:
            return super().loop_read(max_packets)

    def loop_write(self) -> MQTTErrorCode:
        with self._using_socket, self._writing:
            return super().loop_write()

    def loop_misc(self) -> MQTTErrorCode:
        with self._using_socket:
            return super().loop_misc()

    def _packet_queue(self, command: int, packet: Any, mid: int, qos: int, info: Any = None) -> MQTTErrorCode:
        """Publications and acknowledgements in a row go out together. paho makes two system calls for each.

        The whole is queued as an acknowledgement, to which paho does nothing but write it.
        """
        with self._writing:
            if qos != 1 or command not in (paho.PUBLISH, paho.PUBACK):
                return super()._packet_queue(command, packet, mid, qos, info)
            last = self._out_packet[-1] if self._out_packet else None
            if last and last["command"] == paho.PUBACK and len(last["packet"]) < _JOINED_BYTES:
                last["packet"] += packet
                last["to_process"] += len(packet)
            elif threading.current_thread() is self._owner:  # It need not wake itself.
                queued = {"command": paho.PUBACK, "mid": mid, "qos": 1, "pos": 0, "info": None}
                self._out_packet.append(queued | {"packet": bytearray(packet), "to_process": len(packet)})  # type: ignore[arg-type]
            else:
                super()._packet_queue(paho.PUBACK, bytearray(packet), mid, qos)
        return paho.MQTT_ERR_SUCCESS

    def _handle_pubackcomp(self, cmd: Any) -> MQTTErrorCode:
        packet = self._in_packet["packet"]
        if len(packet) < 2:
            return paho.MQTT_ERR_PROTOCOL
        self.confirmed.append((int.from_bytes(packet[:2]), _answer(packet[2] if len(packet) > 2 else 0)))
        return paho.MQTT_ERR_SUCCESS

    def _handle_publish(self) -> MQTTErrorCode:
        """Most messages have no properties, and paho spends half of its time on making an empty set of them."""
        flags, packet = self._in_packet["command"], self._in_packet["packet"]
        qos, topic_end = flags >> 1 & 3, 2 + int.from_bytes(packet[:2])
        id_end = topic_end + 2 * qos
        if self._protocol != paho.MQTTv5 or qos > 1 or packet[id_end : id_end + 1] != _NO_PROPERTIES:
            return super()._handle_publish()
        message = object.__new__(paho.MQTTMessage)  # Its `info` is for sending, and is slow to make.
        message.mid, message.topic = int.from_bytes(packet[topic_end:id_end]), bytes(packet[2:topic_end])
        message.dup, message.qos, message.retain = bool(flags & 8), qos, bool(flags & 1)
        message.payload, message.properties = bytes(packet[id_end + 1 :]), None
        self._on_message(self, None, message)  # type: ignore[misc]
        return paho.MQTT_ERR_SUCCESS

    def _packet_read(self) -> MQTTErrorCode:
        """Handle all that one read brings. paho makes three for each packet, and each hands over the GIL."""
        try:
            received = self._sock_recv(_READ_BYTES)
        except BlockingIOError:
            return paho.MQTT_ERR_AGAIN
        except OSError:
            received = b""
        if not received:
            return paho.MQTT_ERR_CONN_LOST
        self._last_bytes_received, unread = time.monotonic(), self._unread
        unread += received
        while self._sock and (body := _first_body(unread)):
            packet = unread[body]
            self._in_packet.update({"command": unread[0], "packet": packet, "remaining_length": len(packet)})
            del unread[: body.stop]
            try:
                if failure := self._packet_handle():
                    return failure
            except MalformedPacket:
                return paho.MQTT_ERR_PROTOCOL
        return paho.MQTT_ERR_SUCCESS

    def _sock_send(self, buf: bytes | bytearray) -> int:
        """A WebSocket answers 0 while a frame is half sent. paho would drop the packet, and garble the next."""
        if sent := super()._sock_send(buf):
            return sent
        raise BlockingIOError
