"""Runs each command as a session of one OpenSSH connection: the user's ControlMaster, or else gpuboot's own."""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gpuboot.hosts.transport.credentials import Credentials
from gpuboot.hosts.transport.process import REFUSED_BY_PEER, Process, of_child
from gpuboot.hosts.transport.ssh_config import (
    CONNECT_SECONDS,
    KEEPALIVE_SECONDS,
    LOGIN_SECONDS,
    Hop,
    arguments_for,
    jump_before,
)
from gpuboot.inputs.access import Access
from gpuboot.inputs.inventory.destination import Destination
from gpuboot.model.errors import ConnectionLost, LoginRefused
from gpuboot.model.log import Stopwatch, get_logger

if TYPE_CHECKING:
    from gpuboot.hosts.transport.openssh.master import Master

log = get_logger(__name__)
_LOST = 255  # ssh's own exit code
_SECONDS_FOR_A_MASTER = 10
_MASTER_IS_FULL = (
    "Your ControlMaster has no free session, so gpuboot had to log in anew. End one that shares it."
)
_NO_QUESTIONS = (
    "`ssh` could not ask for a password or passphrase, since the temporary folders are mounted noexec. "
    "Set TMPDIR to one that is not."
)
# Of two settings with one name ssh takes the first, so these overrule the user's.
_ONLY_A_CONNECTION = {
    "ControlMaster": "yes",
    "ControlPersist": "no",
    "ClearAllForwardings": "yes",
    "RemoteCommand": "none",
    "PermitLocalCommand": "no",
    "Tunnel": "no",
    "LogLevel": "DEBUG1",  # which tells what the server offers, and what was tried
    "VisualHostKey": "no",
    "ServerAliveInterval": str(KEEPALIVE_SECONDS),
}
# It uses a live master. If it became one, it would end with its host, and cut off all who had come to share it.
_ONLY_A_JUMP = {"ControlMaster": "no", "ControlPersist": "no", "LogLevel": "DEBUG1", "VisualHostKey": "no"}


def _through(socket: str, *arguments: str) -> list[str]:
    """If the master is gone, ssh would log in anew by itself. A ProxyCommand that fails keeps it from that."""
    options = ["-oControlMaster=no", "-oProxyCommand=false", "-oBatchMode=yes", "-oLogLevel=ERROR"]
    return ["ssh", "-F", os.devnull, "-S", socket.replace("%", "%%"), "-T", *options, *arguments]


def has_live_master(hop: Hop) -> bool:
    return _fault_of_master(hop, "-O", "check", "host") is None


def _fault_of_master(hop: Hop, *arguments: str) -> str | None:
    """None if the user's master does what `arguments` ask."""
    socket = hop.get("controlpath")
    if not (socket and os.path.exists(socket)):
        return "there is none"
    # The master gets these streams too, and one that hangs would hold a pipe open.
    with tempfile.TemporaryFile() as errors:
        try:
            code = subprocess.call(
                _through(socket, *arguments),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                timeout=_SECONDS_FOR_A_MASTER,
            )
        except subprocess.TimeoutExpired:
            return "it does not answer"
        errors.seek(0)
        return errors.read().decode(errors="replace") if code else None


class OpenSshTransport:
    is_local = False

    def __init__(
        self, destination: Destination, hops: Sequence[Hop], access: Access, credentials: Credentials
    ) -> None:
        self._destination = destination
        self._route = hops
        self._hop = hops[-1]
        self._access = access
        self._credentials = credentials
        self._socket: str | None = None
        self._master: Master | None = None  # only gpuboot's own: the user's is never closed
        self._sessions: weakref.WeakSet[subprocess.Popen[bytes]] = weakref.WeakSet()
        self._key_sufficed = False

    def connect(self) -> None:
        self.close()
        # A master outlives its host's reboot for a while, so it has to show that it can still run a command.
        fault = _fault_of_master(self._hop, "host", "true")
        if fault is None:
            log.debug("%s: using the ControlMaster that is running", self._hop.alias)
            self._socket = self._hop.get("controlpath")
            return
        try:
            self._log_in()
        except BaseException as error:
            self.close()
            if type(error) is LoginRefused and REFUSED_BY_PEER in fault:
                error.fix = f"{_MASTER_IS_FULL} {error.fix or ''}".strip()
            raise

    def _log_in(self) -> None:
        from gpuboot.hosts.transport.openssh.master import Master  # most runs never need these
        from gpuboot.hosts.transport.openssh.questions import Questions
        from gpuboot.hosts.transport.openssh.transcript import RouteTranscript

        hop, elapsed = self._hop, Stopwatch()
        log.debug(
            "%s: connecting to %s@%s port %d, with OpenSSH", hop.alias, hop.user, hop.hostname, hop.port
        )
        master = self._master = Master()
        transcript, questions = (
            RouteTranscript(self._route),
            Questions(hop, self._access.accept_new_host_key, self._credentials),
        )
        flags = ["-N", "-T", "-S", master.socket.replace("%", "%%")]
        argv = self._command(master, flags, self._settings(), self._destination, self._route)
        if not master.log_in(argv, transcript, questions, self._credentials):
            advice = questions.advice if master.can_take_questions else _NO_QUESTIONS
            raise transcript.failure(advice, self._key_sufficed)
        log.debug("%s: logged in after %s", hop.alias, elapsed)
        self._socket = master.socket
        self._key_sufficed = not questions.has_sent_anything

    def _command(
        self,
        master: Master,
        flags: Sequence[str],
        settings: dict[str, str],
        destination: Destination,
        route: Sequence[Hop],
    ) -> list[str]:
        """The `ssh` to the last host of `route`.

        ProxyJump passes no options on to the jump host's `ssh`, so it is spelled out as a ProxyCommand.
        """
        hop = route[-1]
        if len(route) > 1:
            jump = route[-2]
            proxy = self._command(
                master,
                [
                    "-W",
                    f"[{hop.hostname}]:{hop.port}",
                    "-S",
                    (jump.get("controlpath") or "none").replace("%", "%%"),
                ],
                {**_ONLY_A_JUMP, **self._host_key_settings(jump)},
                jump_before(hop, destination.config_file),
                route[:-1],
            )
            settings = {
                **settings,
                "ProxyCommand": shlex.join(proxy).replace("%", "%%"),
                "ProxyUseFdpass": "no",
            }
        if not master.can_take_questions:  # ssh would take the failure to ask for an empty password
            settings = {**settings, "BatchMode": "yes"}
        options = [f"-o{name}={value}" for name, value in settings.items()]
        return ["ssh", "-E", master.log_of(len(route) - 1), *flags, *options, *arguments_for(destination)]

    def _settings(self) -> dict[str, str]:
        hop = self._hop
        settings = {**_ONLY_A_CONNECTION, **self._host_key_settings(hop)}
        if "forkafterauthentication" in hop.values:  # an ssh before 8.7 would reject the name
            settings["ForkAfterAuthentication"] = "no"
        if not hop.get("connecttimeout"):  # behind a proxy, a person may first have to log in there
            is_direct = not (hop.get("proxycommand") or hop.get("proxyjump"))
            settings["ConnectTimeout"] = str(CONNECT_SECONDS if is_direct else LOGIN_SECONDS)
        if self._credentials.has_file:
            # Its text goes in as an answer, and BatchMode still holds for the person.
            settings["BatchMode"] = "no"
        if self._key_sufficed:  # a host that is still booting must not be sent a password in the key's place
            settings.update(PasswordAuthentication="no", KbdInteractiveAuthentication="no")
        return settings

    def _host_key_settings(self, hop: Hop) -> dict[str, str]:
        # With `no`, ssh would also go on after a changed key.
        if self._access.accept_new_host_key or not hop.enabled("stricthostkeychecking", True):
            return {"StrictHostKeyChecking": "accept-new"}
        return {}

    def start(self, argv: Sequence[str]) -> Process:
        if not (self._socket and os.path.exists(self._socket)):
            raise ConnectionLost("The connection was lost.")
        pipe = subprocess.PIPE
        # In a session of its own, so that Ctrl-C reaches only gpuboot.
        ssh = subprocess.Popen(
            _through(self._socket, "--", "host", shlex.join(argv)),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,
        )
        self._sessions.add(ssh)
        return of_child(ssh, lost=_LOST)

    def close(self) -> None:
        self._socket = None
        for session in list(self._sessions):
            session.terminate()
        master, self._master = self._master, None
        if master:
            master.close()
