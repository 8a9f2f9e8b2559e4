"""Carries many connections over one stream of frames. The controller uses it too.

An SSH server allows ten sessions on a connection, and a browser alone opens six.
"""

from __future__ import annotations

import contextlib
import itertools
import queue
import socket
import struct
import threading
from typing import Callable

from .pipes import LARGEST_FRAME

_HEADER = struct.Struct("!cI")  # the kind of frame, and the number of its connection
_OPEN, _DATA, _END, _TAKEN, _CLOSED = b"o", b"d", b"e", b"t", b"c"
_FRAME_BYTES = LARGEST_FRAME - 512  # with the headers, it then fills four SSH packets and starts no fifth
_FRAMES_AHEAD = 16  # for each connection, so that one whose reader is slow holds up no other
_FRAMES_A_RECEIPT = 4  # a receipt costs nearly as much as a frame


class _Connection:
    def __init__(self) -> None:
        self.arrived: queue.SimpleQueue[tuple[bytes, bytes]] = queue.SimpleQueue()
        self.room = threading.Semaphore(_FRAMES_AHEAD)
        self.is_closed = False


class Tunnel:
    """One end. What it passes to `send` has to reach the other end's `receive` frame by frame, in order."""

    def __init__(
        self, send: Callable[[bytes], object], connect: Callable[[int], socket.socket] | None = None
    ) -> None:
        """`connect` serves the connections that the other end opens."""
        self._send = send
        self._connect = connect
        self._connections: dict[int, _Connection] = {}
        self._numbers = itertools.count()

    def open(self, port: int) -> socket.socket:
        """A socket that leads to this port at the other end."""
        ours, theirs = socket.socketpair()
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, LARGEST_FRAME)  # macOS would give 8 KiB
        self.carry(ours, port)
        return theirs

    def carry(self, link: socket.socket, port: int = 0) -> None:
        """Joins a connection that exists already to this port at the other end."""
        number = next(self._numbers)
        connection = self._connections[number] = _Connection()
        self._tell(_OPEN, number, b"%d" % port)
        threading.Thread(target=self._serve, args=(number, connection, lambda: link), daemon=True).start()

    def receive(self, frame: bytes) -> None:
        (kind, number), data = _HEADER.unpack_from(frame), frame[_HEADER.size :]
        if kind == _OPEN and (connect := self._connect):
            self._connections[number] = _Connection()
            arguments = (number, self._connections[number], lambda: connect(int(data)))
            threading.Thread(target=self._serve, args=arguments, daemon=True).start()
        elif connection := self._connections.get(number):
            if kind == _TAKEN:
                for _ in range(_FRAMES_A_RECEIPT):
                    connection.room.release()
                return
            if kind == _CLOSED:
                connection.is_closed = True
                connection.room.release()
            connection.arrived.put((kind, data))

    def close(self) -> None:
        for number in list(self._connections):
            self.receive(_HEADER.pack(_CLOSED, number))

    def _tell(self, kind: bytes, number: int, data: bytes = b"") -> None:
        self._send(_HEADER.pack(kind, number) + data)

    def _serve(self, number: int, connection: _Connection, make_link: Callable[[], socket.socket]) -> None:
        with contextlib.suppress(OSError), make_link() as link:
            one_way_is_done = threading.Semaphore()
            arguments = (number, connection, link, one_way_is_done)
            threading.Thread(target=self._read, args=arguments, daemon=True).start()
            try:
                for count, (kind, data) in enumerate(iter(connection.arrived.get, (_CLOSED, b"")), 1):
                    if kind == _DATA:
                        link.sendall(data)
                        if count % _FRAMES_A_RECEIPT == 0:
                            self._tell(_TAKEN, number)
                    else:
                        link.shutdown(socket.SHUT_WR)
                        if not one_way_is_done.acquire(blocking=False):
                            break
            finally:
                connection.is_closed = True
                connection.room.release()
                link.shutdown(socket.SHUT_RDWR)  # which wakes the reader
        del self._connections[number]
        self._tell(_CLOSED, number)

    def _read(
        self, number: int, connection: _Connection, link: socket.socket, one_way_is_done: threading.Semaphore
    ) -> None:
        with contextlib.suppress(OSError):
            while (
                connection.room.acquire() and not connection.is_closed and (data := link.recv(_FRAME_BYTES))
            ):
                self._tell(_DATA, number, data)
        self._tell(_END, number)
        if not one_way_is_done.acquire(blocking=False):
            connection.arrived.put((_CLOSED, b""))
