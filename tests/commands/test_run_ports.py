"""`run -L`, through a real sshd."""

import contextlib
import os
import re
import resource
import signal
import socket
import socketserver
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab.tools import run
from tests.support import Outcome, wait_until

pytestmark = pytest.mark.slow


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        """Answers only after the end of the input, which has to be passed on too."""
        self.request.sendall(self.request.makefile("rb").read())


@pytest.fixture
def two_ports():
    """They stay bound, so that no other test is given one. Nothing listens, so gpuboot still can."""
    with socket.socket() as first, socket.socket() as second:
        for holder in (first, second):
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
        yield first.getsockname()[1], second.getsockname()[1]


def test_a_port_carries_more_connections_than_sshd_has_sessions_beside_one_that_is_stuck(box, two_ports):
    box.server.configure(box.server.serve("AllowTcpForwarding=no", "MaxSessions=3"))

    def ask(port, data, read=True):
        link = socket.create_connection(("127.0.0.1", port), timeout=120)
        link.sendall(data)
        link.shutdown(socket.SHUT_WR)
        if not read:
            return link
        with link:
            return link.makefile("rb").read()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo, bind_and_activate=False) as server:
        server.daemon_threads, server.request_queue_size = True, 64
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        here, dead = two_ports
        ports = (f"-L{here}:localhost:{server.server_address[1]}", f"-L{dead}:1")
        client = box.start("run", "box", *ports, "--", "sh", "-c", "echo started; exec sleep 300")
        try:
            assert client.stdout.readline() == "started\n"
            bodies = [os.urandom(200_000) for _ in range(20)]
            with ask(here, bytes(20_000_000), read=False) as stuck, ThreadPoolExecutor(20) as pool:
                stuck.recv(1)
                assert list(pool.map(lambda body: ask(here, body), bodies)) == bodies
            large = os.urandom(10_000_000)  # several times what may be on its way at once
            assert ask(here, large) == large
            assert ask(dead, b"") == b""
            taken = box("run", "box", ports[0], "--", "touch", "started")
            assert taken.code == 255 and "already in use" in taken.err and not (box.home / "started").exists()
        finally:
            client.send_signal(signal.SIGINT)
            server.shutdown()
        assert "nothing listens on localhost:1" in Outcome.of(client).err


@pytest.fixture
def forwarded(box, two_ports):
    """gpuboot's process, its address, and the listener that it leads to."""
    here = two_ports[0]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        port = f"-L{here}:localhost:{listener.getsockname()[1]}"
        running = box.start("run", "box", port, "--", "sh", "-c", "echo started; exec sleep 300")
        try:
            assert running.stdout.readline() == "started\n"
            yield running, ("127.0.0.1", here), listener
        finally:
            running.send_signal(signal.SIGINT)
            running.communicate()


@pytest.fixture
def ends(forwarded):
    """The client's and the server's socket of one forwarded connection."""
    _, address, listener = forwarded
    with socket.create_connection(address, 20) as client, listener.accept()[0] as server:
        server.settimeout(20)
        yield client, server


def test_connections_beyond_the_limit_on_open_files_wait_their_turn(forwarded):
    running, address, listener = forwarded
    limit = 32
    resource.prlimit(running.pid, resource.RLIMIT_NOFILE, (limit, limit))
    clients = [socket.create_connection(address, 20) for _ in range(2 * limit)]
    wait_until(lambda: len(os.listdir(f"/proc/{running.pid}/fd")) >= limit)
    for number, client in enumerate(clients):
        with client:
            client.sendall(b"%d" % number)
    listener.settimeout(20)
    heard = set()
    for _ in clients:
        with listener.accept()[0] as server:
            heard.add(int(server.recv(10)))
    assert heard == set(range(len(clients)))


def test_a_server_that_has_ended_its_output_still_gets_its_input(ends):
    client, server = ends
    server.sendall(b"hi")
    server.shutdown(socket.SHUT_WR)
    assert client.makefile("rb").read() == b"hi"
    data = os.urandom(3_000_000)
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(server.makefile("rb").read)
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        assert received.result() == data


def send_until_full(client):
    client.settimeout(1)
    with pytest.raises(TimeoutError):
        for _ in range(200):
            client.sendall(bytes(1 << 20))


def test_a_client_that_aborts_with_both_directions_full_frees_the_server(ends):
    client, server = ends

    def echo():
        with contextlib.suppress(ConnectionError):
            while data := server.recv(1 << 16):
                server.sendall(data)

    with ThreadPoolExecutor(1) as pool:
        echoing = pool.submit(echo)
        send_until_full(client)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()
        assert echoing.exception() is None, "the server was left waiting"


def test_a_server_that_streams_and_never_reads_is_cut_off_when_its_client_has_gone(ends):
    client, server = ends
    send_until_full(client)
    server.sendall(b"unread, so that closing aborts the connection")
    client.recv(1)
    client.close()
    with pytest.raises(ConnectionError):
        for _ in range(500):
            server.sendall(bytes(1 << 20))


def test_a_port_whose_agent_was_killed_says_so_and_leaves_no_client_waiting(forwarded, ends):
    running, address, _ = forwarded
    _, server = ends
    owner = run("ss", "-Htnp", f"sport = :{server.getpeername()[1]} and dport = :{server.getsockname()[1]}")
    os.kill(int(re.search(r"pid=(\d+)", owner)[1]), signal.SIGKILL)
    assert ends[0].recv(1) == b""
    with socket.create_connection(address, 20) as later:
        assert later.recv(1) == b""
    assert any("no port is forwarded" in line for line in running.stderr)
    assert running.poll() is None, "the command goes on"
