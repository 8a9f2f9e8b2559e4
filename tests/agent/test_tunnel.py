"""How much a connection sends before the other end has answered, and why one could not be made."""

import queue
import socket

import pytest

from gpuboot.agent.shared.tunnel import Tunnel
from gpuboot.agent.work import ports


@pytest.fixture
def unanswered():
    """A socket into a tunnel whose other end is silent, and the frames that it has sent since it was opened."""
    frames = queue.SimpleQueue()
    tunnel = Tunnel(frames.put)
    ours, theirs = socket.socketpair()
    tunnel.carry(theirs)
    frames.get(timeout=10)
    with ours:
        yield ours, frames
    tunnel.close()


def test_small_messages_do_not_wait_for_a_round_trip(unanswered):
    link, frames = unanswered
    for number in range(200):
        link.sendall(b"message %d" % number)
        assert frames.get(timeout=10).endswith(b"message %d" % number)


def test_a_reader_that_takes_nothing_costs_little_memory(unanswered):
    link, frames = unanswered
    link.settimeout(0.3)
    with pytest.raises(TimeoutError):
        link.sendall(bytes(20 << 20))
    assert sum(len(frames.get()) for _ in range(frames.qsize())) < 3 << 20


def test_a_server_that_is_too_busy_to_answer_is_not_said_to_be_absent(monkeypatch):
    told = []
    monkeypatch.setattr(ports.shell, "tell", told.append)
    monkeypatch.setattr(ports, "_CONNECT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener:
        port = listener.getsockname()[1]
        with socket.create_connection(("127.0.0.1", port)), pytest.raises(OSError):
            ports._connect(port)
    assert told == [f"a connection to localhost:{port} there failed: timed out"]
