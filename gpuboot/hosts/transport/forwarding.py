"""Forwards a loopback port on this machine to a loopback port on a host."""

from __future__ import annotations

import os
import socket
import sys
import threading
from collections.abc import Callable

from gpuboot.agent.shared.tunnel import accept_each
from gpuboot.model.errors import UsageError

_PORTS_TRIED = 50


class Forwarder:
    """Keeps its port while gpuboot reconnects, so that an open browser tab keeps working."""

    def __init__(
        self, carry: Callable[[socket.socket], None], port: int, exact: bool, flag: str = "--local-port"
    ) -> None:
        """Listen on `port`, or, unless `exact`, on the first free port after it. `carry` gets each connection."""
        tries = 1 if exact else _PORTS_TRIED
        for candidate in range(port, min(port + tries, 65536)):
            try:
                self._listener = socket.create_server(("127.0.0.1", candidate))
                self.port = candidate
                break
            except OSError as error:
                problem = error
        else:
            raise UsageError(
                f"Cannot listen on port {port} here: {os.strerror(problem.errno or 0)}.",
                f"Name another with {flag}.",
            )
        threading.Thread(target=accept_each, args=(self._listener, carry), daemon=True).start()

    def close(self) -> None:
        if sys.platform == "linux":  # where close() alone does not wake accept()
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
