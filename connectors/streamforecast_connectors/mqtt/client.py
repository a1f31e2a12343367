"""paho's client, with fewer hand-overs between threads.

All use of paho's private parts is in this file. pyproject.toml bounds its version, and test_client.py checks each use.
"""

import socket
import threading
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.enums import MQTTErrorCode

_READ_BYTES = 1 << 16


def tcp_socket(stream: Any) -> socket.socket:
    """The socket under what paho reads from, which may be a WebSocket."""
    return stream if isinstance(stream, socket.socket) else stream._socket


class Client(paho.Client):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.unread = memoryview(b"")
        self._using_socket = threading.RLock()  # Neither TLS nor a half-written packet allows two threads.

    def write_now(self) -> None:
        """Send what is queued from this thread, unless the one in `loop` is at work and so about to."""
        if self._using_socket.acquire(blocking=False):
            try:
                self.loop_write()
            finally:
                self._using_socket.release()

    def loop_read(self, max_packets: int = 1) -> MQTTErrorCode:
        with self._using_socket:
            return super().loop_read(max_packets)

    def loop_write(self) -> MQTTErrorCode:
        with self._using_socket:
            return super().loop_write()

    def loop_misc(self) -> MQTTErrorCode:
        with self._using_socket:
            return super().loop_misc()

    def _sock_recv(self, bufsize: int) -> bytes:
        """Read ahead. paho makes three system calls for each packet, and each hands the GIL to another thread."""
        unread = self.unread or memoryview(super()._sock_recv(max(bufsize, _READ_BYTES)))
        self.unread = unread[bufsize:]
        return bytes(unread[:bufsize])

    def _sock_send(self, buf: bytes | bytearray) -> int:
        """A WebSocket answers 0 while a frame is half sent. paho would drop the packet, and garble the next."""
        if sent := super()._sock_send(buf):
            return sent
        raise BlockingIOError
