"""SSH, on Fabric and Paramiko.

Fabric holds each connection. Commands run on plain channels, because its `run` and `sudo` feed
standard input a byte at a time, do not quote the environment, and reconnect silently.
"""

from __future__ import annotations

import contextlib
import logging
import shlex
import socket
from collections.abc import Sequence
from functools import partial
from typing import Any

import fabric
import paramiko
from cryptography.exceptions import InvalidTag

from gpuboot.hosts.transport.credentials import Credentials
from gpuboot.hosts.transport.paramiko.known_hosts import KnownHosts
from gpuboot.hosts.transport.paramiko.login import Login, PasswordMayDo
from gpuboot.hosts.transport.paramiko.proxy_command import ProxyCommand
from gpuboot.hosts.transport.paramiko.session import Session
from gpuboot.hosts.transport.process import (
    CHECK_THE_ADDRESS,
    NotForParamiko,
    Process,
    ProxyCommandFailed,
    SessionRefused,
)
from gpuboot.hosts.transport.ssh_config import CONNECT_SECONDS, KEEPALIVE_SECONDS, LOGIN_SECONDS, Hop
from gpuboot.inputs.access import Access
from gpuboot.model.errors import ConnectionLost, GpubootError, Unreachable
from gpuboot.model.log import Stopwatch, get_logger

log = get_logger(__name__)
# InvalidTag is a damaged packet under AES-GCM, which Paramiko passes on as it is.
_CONNECTION_ERRORS = (OSError, EOFError, paramiko.SSHException, InvalidTag)

# Without a handler, Paramiko's thread prints tracebacks for faults that are reported properly here.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class ParamikoTransport:
    is_local = False

    def __init__(
        self, hops: Sequence[Hop], access: Access, credentials: Credentials, may_hand_over: bool
    ) -> None:
        """With `may_hand_over`, the first login ends before it asks for a password that OpenSSH may not need."""
        self._route = hops
        self._access = access
        self._credentials = credentials
        self._may_hand_over = may_hand_over
        self._skips_dialogue = False
        self._accepted_keys: dict[str, str] = {}
        self._key_sufficed: set[str] = set()  # each as user@host
        self._open = contextlib.ExitStack()
        self._session: paramiko.Transport | None = None

    def connect(self) -> None:
        try:
            self._connect_route()
        except PasswordMayDo:
            self._skips_dialogue = True
            self._connect_route()

    def _connect_route(self) -> None:
        self.close()
        session = None
        try:
            for hop in self._route:
                session = self._connect_and_log(hop, session)
        except BaseException:
            self.close()
            raise
        self._session = session
        self._may_hand_over = False

    def _connect_and_log(self, hop: Hop, gateway: paramiko.Transport | None) -> paramiko.Transport:
        elapsed = Stopwatch()
        how = "directly"
        if gateway:
            how = "through the jump host"
        elif hop.get("proxycommand"):
            how = "through its ProxyCommand"  # not logged in full: it may hold a password
        log.debug("%s: connecting to %s@%s port %d, %s", hop.alias, hop.user, hop.hostname, hop.port, how)
        try:
            session = self._connect_hop(hop, gateway)
        except GpubootError as error:
            log.debug("%s: no connection after %s: %s", hop.alias, elapsed, error)
            raise
        log.debug("%s: logged in after %s", hop.alias, elapsed)
        return session

    def _connect_hop(self, hop: Hop, gateway: paramiko.Transport | None) -> paramiko.Transport:
        limit = int(hop.get("connecttimeout") or 0)
        timeout = limit or CONNECT_SECONDS
        operator = self._credentials.operator
        known_hosts = KnownHosts(hop, self._access.accept_new_host_key, operator, self._accepted_keys)
        login = Login(
            hop,
            self._credentials,
            hop is not self._route[-1],
            self._key_sufficed,
            self._may_hand_over,
            self._skips_dialogue,
        )
        proxy = None
        try:
            link: Any
            if gateway:
                link = gateway.open_channel(
                    "direct-tcpip", (hop.hostname, hop.port), ("", 0), timeout=timeout
                )
            elif command := hop.get("proxycommand"):
                proxy = self._open.enter_context(contextlib.closing(ProxyCommand(hop.expand(command))))
                proxy.wait_for_server(limit or LOGIN_SECONDS, self._credentials.show)
                link = proxy.socket
            else:
                link = self._open.enter_context(socket.create_connection((hop.hostname, hop.port), timeout))
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection = fabric.Connection(
                "resolved-already",  # Fabric would split the real name at "@" and ":" once more
                user=hop.user,
                port=hop.port,
                config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True),
                connect_timeout=timeout,
                connect_kwargs={
                    "sock": link,
                    "transport_factory": partial(Session, hop, known_hosts, self._credentials.show_banner),
                    "auth_strategy": login,
                    "banner_timeout": timeout,
                    "auth_timeout": LOGIN_SECONDS,
                },
            )
            connection.client.set_missing_host_key_policy(known_hosts)
            self._open.callback(connection.client.close)
            connection.open()
        except paramiko.ssh_exception.IncompatiblePeer as error:
            message = f"{hop.hostname} offers only SSH algorithms that are not supported: {error}."
            raise NotForParamiko(message, needs="the others") from None
        except _CONNECTION_ERRORS as error:
            place = f"{hop.hostname} on port {hop.port}"
            if proxy and (complaint := proxy.complaint()):
                raise ProxyCommandFailed(
                    f"Cannot reach {place}: the ProxyCommand said: {complaint}", complaint
                ) from None
            raise Unreachable(f"Cannot reach {place}: {_reason(error)}.", CHECK_THE_ADDRESS) from None
        session: paramiko.Transport = connection.transport
        session.set_keepalive(KEEPALIVE_SECONDS)
        return session

    def start(self, argv: Sequence[str]) -> Process:
        try:
            if self._session is None:
                raise EOFError
            channel = self._session.open_session(timeout=CONNECT_SECONDS)
            channel.settimeout(None)
            channel.exec_command(shlex.join(argv))
        except _CONNECTION_ERRORS as error:
            if self._session and self._session.is_active() and _is_refusal(error):
                raise SessionRefused from None
            raise ConnectionLost(f"The connection was lost: {_reason(error)}.") from None

        def exit_code() -> int | None:
            channel.status_event.wait(2)
            return channel.exit_status if channel.exit_status >= 0 else None

        return Process(
            write=channel.sendall,
            end_input=channel.shutdown_write,
            read_output=lambda: channel.recv(1 << 16),
            read_errors=lambda: channel.recv_stderr(1 << 16),
            exit_code=exit_code,
            close=channel.close,
        )

    def close(self) -> None:
        self._session = None
        self._open.close()


def _is_refusal(error: BaseException) -> bool:
    """Paramiko keeps one error for all channels, so of two that are refused together, one gets only these words."""
    return isinstance(error, paramiko.ChannelException) or "Unable to open channel" in str(error)


def _reason(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, InvalidTag):
        return "a packet was damaged on its way"
    if "protocol banner" in str(error) or "No existing session" in str(error):
        return "no SSH server answered"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) or "the other side hung up"
