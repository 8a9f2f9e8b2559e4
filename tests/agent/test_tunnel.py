"""How much a connection sends before the other end has answered."""

import queue
import socket

import pytest

from gpuboot.agent.shared.tunnel import Tunnel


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
