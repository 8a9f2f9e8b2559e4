"""Many hosts out of one: every loopback address in a lab host's network reaches its sshd."""

import contextlib
import socketserver

from tests.lab.image import image
from tests.lab.network import Relay, Server, in_namespace
from tests.lab.tools import put
from tests.support import GPUBOOT

# By kind: the user, the port, and the status and first finding that such a host must get.
KINDS = {
    "healthy": ("guest", 22, "ok", None),
    "broken": ("dev", 22, "fail", "libcuda-stub"),
    "refusing": ("guest", 2300, "unknown", "host-unreachable"),
    "silent": ("guest", 2301, "unknown", "host-unreachable"),
    "dropping": ("guest", 2302, "unknown", "connection-lost"),
    "freezing": ("guest", 2303, "unknown", "connection-lost"),
}
_INTO_THE_RUN = 30_000  # bytes: past the login, in the middle of the agent


class _Silence(socketserver.BaseRequestHandler):
    def handle(self):
        while self.request.recv(1024):
            pass


class Crowd:
    def __init__(self, host):
        self.host, self._stack = host, contextlib.ExitStack()
        self.enter = ["nsenter", f"--net=/run/netns/{host.name}-host"]
        self.folder = host.config.parent
        put(host.root / "etc/ssh/sshd_config.d/crowd.conf", "MaxStartups 1000\nUsePAM no\n")
        host.sh(
            "printf 'Match User dev\\nSetEnv LD_LIBRARY_PATH=/opt/stubs\\n' >> /etc/ssh/sshd_config;"
            "usermod -p '*' ops; systemctl restart ssh"
        )
        self.ssh_config = self.folder / "crowd_config"
        put(
            self.ssh_config,
            f"IdentityFile {image()}/key\nIdentityAgent none\nUserKnownHostsFile {self.folder}/known_hosts\n",
        )

    def __enter__(self):
        sshd = ("127.0.0.1", 22)
        for make in (
            lambda: Server(("0.0.0.0", 2301), _Silence),
            lambda: Relay(("0.0.0.0", 2302), sshd, each_ends_after=_INTO_THE_RUN),
            lambda: Relay(("0.0.0.0", 2303), sshd, each_freezes_after=_INTO_THE_RUN),
        ):
            self._stack.callback(in_namespace(f"{self.host.name}-host", make).close)
        return self

    def __exit__(self, *_):
        self._stack.close()

    def inventory(self, kinds):
        """Writes it in Ansible's form, and gives each host's kind by its name."""
        named = {f"gpu{number:03}": kind for number, kind in enumerate(kinds, 1)}
        lines = [
            f"{name} ansible_host=127.1.{at // 250}.{at % 250 + 1} "
            f"ansible_user={KINDS[kind][0]} ansible_port={KINDS[kind][1]}"
            for at, (name, kind) in enumerate(named.items())
        ]
        put(self.folder / "crowd", "\n".join(lines) + "\n")
        return named

    def command(self, verb, *arguments, program=GPUBOOT):
        return [
            *self.enter,
            *program,
            verb,
            f"--inventory={self.folder}/crowd",
            "-F",
            str(self.ssh_config),
            *arguments,
        ]


def wrong_verdicts(document, named):
    got = {
        host["host"]: (host["status"], next((each["id"] for each in host["findings"]), None))
        for host in document["hosts"]
    }
    return {name: got.get(name) for name, kind in named.items() if got.get(name) != KINDS[kind][2:]}
