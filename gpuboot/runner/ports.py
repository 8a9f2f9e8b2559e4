"""`run -L` and `jupyter`: ports on this machine that lead to a host's loopback, through the agent."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from gpuboot.agent.shared.tunnel import Tunnel
from gpuboot.hosts.host import FOREVER, Host
from gpuboot.hosts.transport.forwarding import Forwarder
from gpuboot.model.calls import agent, call
from gpuboot.model.errors import ConnectionLost, GpubootError
from gpuboot.model.settings.task import Forward

_SECONDS_TO_NOTICE_A_LOSS = 3


class Carrier:
    """Carries connections to the host's loopback in one call of the agent, so sshd need not forward any."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._frames: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._failures: queue.SimpleQueue[GpubootError] = queue.SimpleQueue()
        self._closed = threading.Event()
        self.tunnel = Tunnel(self._frames.put)

    def start(self) -> None:
        threading.Thread(target=self._carry, daemon=True).start()

    def _carry(self) -> None:
        try:
            with contextlib.closing(self.tunnel):
                self._host.call(
                    call(agent.work.ports.forward),
                    limit=FOREVER,
                    send=iter(self._frames.get, b""),
                    receive=lambda frame, _: self.tunnel.receive(frame),
                )
        except GpubootError as error:
            self._failures.put(error)
            if not isinstance(error, ConnectionLost):
                self._host.tell(f"no port is forwarded: {error.message}")
            # A killed agent looks like a lost connection. After a real loss, the command reports it and closes this.
            elif not self._closed.wait(_SECONDS_TO_NOTICE_A_LOSS):
                self._host.tell("no port is forwarded any more, since the session that did so has ended")

    def wait_for_failure(self) -> None:
        while True:
            with contextlib.suppress(queue.Empty):  # on Windows, Ctrl-C does not end a wait without a limit
                raise self._failures.get(timeout=1)

    def close(self) -> None:
        self._closed.set()
        self._frames.put(b"")
        self.tunnel.close()


@contextlib.contextmanager
def forwarding(host: Host, forwards: Sequence[Forward]) -> Iterator[Callable[[], None]]:
    """The ports are open within the block. It gets a function that waits until they fail, and then raises why."""
    carrier = Carrier(host)
    with contextlib.ExitStack() as stack:
        for each in forwards:
            forwarder = Forwarder(
                partial(carrier.tunnel.carry, port=each.there), each.here, True, f"-L OTHER:{each.there}"
            )
            stack.callback(forwarder.close)
        for each in forwards:
            host.tell(f"its port {each.there} is at http://127.0.0.1:{each.here}")
        if forwards:
            carrier.start()
            stack.callback(carrier.close)
        yield carrier.wait_for_failure
