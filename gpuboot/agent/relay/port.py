"""A port on the host's loopback that leads to the controller's proxy, for as long as one call lasts."""

from __future__ import annotations

import contextlib
import os
import shutil
import socket
import tempfile
import threading
import time
from typing import Iterator

from .. import serve, shell
from ..shared.tunnel import Tunnel, accept_each
from . import pip_config, settings


@contextlib.contextmanager
def opened(token: str, certificate: str) -> Iterator[None]:
    """Within the block, downloads go through the caller."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=128)
    folder = tempfile.mkdtemp(prefix="gpuboot-relay-")
    shell.at_exit.append(lambda: shutil.rmtree(folder, ignore_errors=True))
    os.chmod(folder, 0o755)  # apt downloads as another user
    opening = settings.Opening(listener.getsockname()[1], token, folder, listener.fileno(), os.getpid())
    write_files(opening, certificate)
    settings.opening = opening

    tunnel = Tunnel(serve.send)
    threading.Thread(target=_receive, args=(tunnel,), daemon=True).start()
    threading.Thread(target=accept_each, args=(listener, tunnel.carry), daemon=True).start()
    try:
        yield
    finally:
        # The caller may end this process as soon as it has the result.
        shutil.rmtree(folder, ignore_errors=True)


def write_files(opening: settings.Opening, certificate: str) -> None:
    with open(opening.certificate, "w", encoding="ascii") as file:
        file.write(certificate)
    with open(f"{opening.folder}/{settings.APT_FILE}", "w", encoding="utf-8") as file:
        file.write(settings.apt_configuration(opening.certificate))
    pip_config.write(f"{opening.folder}/{settings.PIP_FILE}")


def _receive(tunnel: Tunnel) -> None:
    for frame in serve.received():
        tunnel.receive(frame)


def inherit(opening: settings.Opening) -> None:
    """For a detached job, which may outlive the call.

    It keeps the port, so that no other user can take it and answer in the relay's place.
    """
    settings.opening = opening
    os.set_inheritable(opening.listener, False)
    shell.at_exit.append(lambda: shutil.rmtree(opening.folder, ignore_errors=True))
    threading.Thread(target=_turn_away_once_alone, args=(opening,), daemon=True).start()


def _turn_away_once_alone(opening: settings.Opening) -> None:
    """So that a download fails at once when the connection is gone, and does not wait for its time limit."""
    while os.getppid() == opening.owner:
        time.sleep(0.1)
    accept_each(socket.socket(fileno=opening.listener), socket.socket.close)
