"""The servers between gpuboot and a test host: package mirrors, and a relay that can be cut."""

import contextlib
import ctypes
import http.server
import math
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote, urlsplit


def in_namespace(name, function):
    """Call `function` in a network namespace. Its sockets and threads stay in there."""

    def enter():
        with open(f"/run/netns/{name}") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
        return function()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(enter).result()


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 64

    def __init__(self, address, handler):
        super().__init__(address, handler)
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def handle_error(self, request, client_address):
        pass  # clients are cut off on purpose

    def close(self):
        self.shutdown()
        self.server_close()


class Mirror(Server):
    """Serves several folders as one tree. It is also a proxy, for any host name."""

    def __init__(self, address, *folders):
        self.folders = folders
        self.requests = []  # (path, Authorization header)
        self.gate = None  # a path that holds this text waits for `opened`
        self.reached, self.opened = threading.Event(), threading.Event()
        super().__init__(address, _Files)


class _Files(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def translate_path(self, path):
        mirror = self.server
        mirror.requests.append((path, self.headers["Authorization"]))
        if mirror.gate and mirror.gate in path:
            mirror.reached.set()
            mirror.opened.wait(120)
        places = [folder / unquote(urlsplit(path).path).lstrip("/") for folder in mirror.folders]
        return str(next((place for place in places if place.exists()), places[0]))

    def log_message(self, *_):
        pass


class Relay(Server):
    """Passes TCP connections on to `target`."""

    def __init__(self, address, target, each_ends_after=math.inf, each_freezes_after=math.inf):
        self.ends_after, self.freezes_after = each_ends_after, each_freezes_after  # bytes of one direction
        self.target, self.links = target, []
        self.frozen = False  # drop everything, as a dead network does
        self.damages = False  # flip a bit in all that goes to the client
        self.cut_after = None  # bytes, in either direction
        super().__init__(address, _Forward)

    def cut(self):
        links, self.links = self.links, []
        for link in links:
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut()
        super().close()


class _Forward(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.target, 3) as far:
            far.settimeout(None)
            self.server.links += [self.request, far]
            threading.Thread(target=self._copy, args=(far, self.request), daemon=True).start()
            self._copy(self.request, far)

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            passed = 0
            while data := source.recv(1 << 16):
                passed += len(data)
                if passed > self.server.ends_after:
                    break
                if self.server.damages and sink is self.request:
                    data = data[:-1] + bytes([data[-1] ^ 1])
                if not self.server.frozen and passed <= self.server.freezes_after:
                    sink.sendall(data)
                if self.server.cut_after is not None:
                    self.server.cut_after -= len(data)
                    if self.server.cut_after < 0:
                        self.server.cut()
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
