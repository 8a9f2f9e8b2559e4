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
import time
from typing import Callable

from .pipes import LARGEST_FRAME

_HEADER = struct.Struct("!cI")  # the kind of frame, and the number of its connection
_OPEN, _DATA, _END, _TAKEN, _CLOSED = b"o", b"d", b"e", b"t", b"c"
# Left free in a frame, for the headers around it. It also counts as sent, which bounds a flood of tiny frames.
_OVERHEAD_BYTES = 512
_RECEIPT_BYTES = 1 << 19  # a receipt costs nearly as much as a frame, so one stands for several
_RECEIPTS_AHEAD = 5  # for each connection, so that one whose reader is slow holds up no other
_MOST_DISCARDED_BYTES = 1 << 25  # far more than an answer to the input that can still be on its way


def accept_each(listener: socket.socket, carry: Callable[[socket.socket], None]) -> None:
    """Hands each connection to `carry`, until the listener is closed."""
    while listener.fileno() != -1:
        try:
            link, _ = listener.accept()
        except OSError:  # as when there are too many open files
            time.sleep(0.1)
            continue
        with contextlib.suppress(OSError):  # the client may be gone already
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        carry(link)


class _Connection:
    def __init__(self) -> None:
        self.arrived: queue.SimpleQueue[tuple[bytes, bytes]] = queue.SimpleQueue()
        self.receipts = threading.Semaphore(_RECEIPTS_AHEAD)
        self.room = 0  # in bytes
        self.is_closed_here = self.is_closed_there = False

    def wait_for_room(self) -> bool:
        """False once there is nothing more to read."""
        if self.room < LARGEST_FRAME and not self.is_closed_there:
            self.receipts.acquire()
            self.room += _RECEIPT_BYTES
        return not self.is_closed_here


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
        self._is_closed = False

    def carry(self, link: socket.socket, port: int = 0) -> None:
        """Joins a connection to this port at the other end, and closes it when both sides are done."""
        number = next(self._numbers)
        connection = self._connections[number] = _Connection()
        self._tell(_OPEN, number, b"%d" % port)
        if self._is_closed:
            self.close()
        threading.Thread(target=self._serve, args=(number, connection, lambda: link), daemon=True).start()

    def receive(self, frame: bytes) -> None:
        (kind, number), data = _HEADER.unpack_from(frame), frame[_HEADER.size :]
        if kind == _OPEN and (connect := self._connect):
            self._connections[number] = _Connection()
            arguments = (number, self._connections[number], lambda: connect(int(data)))
            threading.Thread(target=self._serve, args=arguments, daemon=True).start()
        elif connection := self._connections.get(number):
            if kind in (_TAKEN, _CLOSED):
                connection.is_closed_there |= kind == _CLOSED
                connection.receipts.release()
            if kind != _TAKEN:
                connection.arrived.put((kind, data))

    def close(self) -> None:
        """Ends each connection, and each later one at once."""
        self._is_closed = True
        for number in list(self._connections):
            self.receive(_HEADER.pack(_CLOSED, number))

    def _tell(self, kind: bytes, number: int, data: bytes = b"") -> None:
        self._send(_HEADER.pack(kind, number) + data)

    def _serve(self, number: int, connection: _Connection, make_link: Callable[[], socket.socket]) -> None:
        with contextlib.suppress(OSError), make_link() as link:
            one_way_is_done = threading.Semaphore()
            arguments = (number, connection, link, one_way_is_done)
            threading.Thread(target=self._read, args=arguments, daemon=True).start()
            taken = 0
            try:
                for kind, data in iter(connection.arrived.get, (_CLOSED, b"")):
                    if kind == _DATA:
                        link.sendall(data)
                        taken += len(data) + _OVERHEAD_BYTES
                        if taken >= _RECEIPT_BYTES:
                            taken -= _RECEIPT_BYTES
                            self._tell(_TAKEN, number)
                    else:
                        link.shutdown(socket.SHUT_WR)
                        if not one_way_is_done.acquire(blocking=False):
                            break
            finally:
                connection.is_closed_here = True
                connection.receipts.release()
                link.shutdown(socket.SHUT_RDWR)  # which wakes the reader
        del self._connections[number]
        self._tell(_CLOSED, number)

    def _read(
        self, number: int, connection: _Connection, link: socket.socket, one_way_is_done: threading.Semaphore
    ) -> None:
        discarded = 0
        with contextlib.suppress(OSError):
            while connection.wait_for_room() and (data := link.recv(LARGEST_FRAME - _OVERHEAD_BYTES)):
                if not connection.is_closed_there:
                    connection.room -= len(data) + _OVERHEAD_BYTES
                    self._tell(_DATA, number, data)
                    continue
                # With nobody to send to, reading goes on: a program may take no input until its output is read.
                discarded += len(data)
                if discarded > _MOST_DISCARDED_BYTES:
                    link.shutdown(socket.SHUT_RDWR)  # which wakes the writer
                    break
        self._tell(_END, number)
        if not one_way_is_done.acquire(blocking=False):
            connection.arrived.put((_CLOSED, b""))
