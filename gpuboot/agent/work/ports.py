"""The host's end of `run -L`."""

from __future__ import annotations

import socket

from .. import serve, shell
from ..shared.tunnel import Tunnel

_CONNECT_SECONDS = 20


def forward() -> None:
    """Serves connections to this host's loopback until the caller's input ends."""
    tunnel = Tunnel(serve.send, _connect)
    for frame in serve.received():
        tunnel.receive(frame)


def _connect(port: int) -> socket.socket:
    errors = []
    for address in ("127.0.0.1", "::1"):
        try:
            link = socket.create_connection((address, port), _CONNECT_SECONDS)
        except OSError as error:
            errors.append(error)
            continue
        link.settimeout(None)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return link
    cause = errors[0]  # the second may only say that the host has no IPv6
    if isinstance(cause, ConnectionRefusedError):
        shell.tell(f"a connection was refused, since nothing listens on localhost:{port} there yet")
    else:
        shell.tell(f"a connection to localhost:{port} there failed: {cause.strerror or cause}")
    raise cause
