"""Paramiko's connection, held to ssh_config's algorithms and to what every server expects of a login."""

from __future__ import annotations

import contextlib
import socket
from collections.abc import Callable
from typing import Any

import paramiko
from paramiko.common import cMSG_SERVICE_REQUEST

from gpuboot.hosts.transport.paramiko.known_hosts import KnownHosts
from gpuboot.hosts.transport.ssh_config import Hop

_LISTS = {
    "ciphers": "ciphers",
    "macs": "macs",
    "kex": "kexalgorithms",
    "keys": "hostkeyalgorithms",
    "pubkeys": "pubkeyacceptedalgorithms",
}
_IDLE_SECONDS = 5
_RSA_SIGNATURES = ("rsa-sha2-512", "rsa-sha2-256", "ssh-rsa")


class Session(paramiko.Transport):
    def __init__(
        self, hop: Hop, known_hosts: KnownHosts, show_banner: Callable[[str], None], link: Any, **options: Any
    ) -> None:
        super().__init__(link, **options)
        # Paramiko's reader wakes at each timeout. At its own 0.1 s, that is a tenth of a fleet's CPU time.
        link.settimeout(_IDLE_SECONDS)
        self._link = link
        self._hop = hop
        self._known_hosts = known_hosts
        self._show_banner = show_banner
        self._has_asked_to_log_in = False
        self.last_banner = ""
        self.disabled_algorithms = {
            kind: [name for name in getattr(self, f"_preferred_{kind}") if not hop.allows(option, name)]
            for kind, option in _LISTS.items()
        }

    @property
    def preferred_keys(self) -> tuple[str, ...]:
        return self._known_hosts.preferred(tuple(super().preferred_keys))

    @property
    def preferred_ciphers(self) -> tuple[str, ...]:
        """GCM first: it needs no separate MAC, which Paramiko compares byte by byte in Python."""
        return tuple(sorted(super().preferred_ciphers, key=lambda name: "gcm" not in name))

    def close(self) -> None:
        """A socket stays open for as long as the reader waits on it, and only a shutdown ends that wait."""
        with contextlib.suppress(OSError, EOFError):
            self._link.shutdown(socket.SHUT_RDWR)
        super().close()

    def ssh_would_sign_with_sha1(self) -> bool:
        """For an RSA key, ssh takes the first of the user's algorithms that the server has named."""
        extensions: dict[str, bytes] = getattr(self, "server_extensions", {})
        named = extensions.get("server-sig-algs", b"ssh-rsa").decode(errors="replace").split(",")
        allowed = (self._hop.get("pubkeyacceptedalgorithms") or "").split(",")
        usable = (name for name in allowed if name in named and name in _RSA_SIGNATURES)
        return next(usable, None) == "ssh-rsa"

    def _send_message(self, data: paramiko.Message) -> None:
        """Paramiko asks for the login service before each attempt, and Go's servers hang up at the second time.

        Its ServiceRequestingTransport would mend that, but cannot do "none" or keyboard-interactive in 5.1.
        """
        if not self.authenticated and data.asbytes()[:1] == cMSG_SERVICE_REQUEST:
            handler: Any = self.auth_handler
            handler._parse_userauth_banner = self._on_banner  # a server may wait until it has been acted on
            if self._has_asked_to_log_in:
                handler._parse_service_accept(paramiko.Message(data.asbytes()[1:]))
                return
            self._has_asked_to_log_in = True
        super()._send_message(data)  # type: ignore[misc]

    def _on_banner(self, message: paramiko.Message) -> None:
        self.last_banner = message.get_binary().decode(errors="replace")
        self._show_banner(self.last_banner)
