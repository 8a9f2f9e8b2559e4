"""Reads what `ssh` prints while it logs in: what is meant for the person, what was tried, and why it failed."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gpuboot.hosts.transport.credentials import key_advice, refused
from gpuboot.hosts.transport.host_keys import HOW_TO_ADD, how_to_forget
from gpuboot.hosts.transport.process import CHECK_THE_ADDRESS, HostKeyRefused, KeyNoLongerAccepted
from gpuboot.hosts.transport.ssh_config import Hop
from gpuboot.model.errors import LoginRefused, NoVerdict, Unreachable
from gpuboot.model.log import get_logger

log = get_logger(__name__)
_ROUTINE = re.compile(
    r"debug\d: |Authenticated (to|using) |Transferred: |Bytes per second|Warning: Permanently added"
)
# Not every line goes to the log: the one with the ProxyCommand may hold a password.
_WORTH_LOGGING = re.compile(
    r"Remote protocol|Server host key|Authentications that|Offering|Next auth|Authenticated"
)
_OFFERED_KEY = re.compile(r"debug1: Offering public key: (.+?)(?: \S+ SHA256:.*)?$")
_METHOD = re.compile(r"debug1: Next authentication method: (?!publickey)(\S+)")
_ACCEPTS = re.compile(r"debug1: Authentications that can continue: (\S+)")
_HOST_KEY = re.compile(
    r"Host key verification failed|REMOTE HOST IDENTIFICATION|REVOKED HOST KEY|revoked by file"
)
_SHORT_HOST_KEY = re.compile(r"Bad server host key: Invalid key length")
_REFUSED = re.compile(r"Permission denied \(|Too many authentication failures")
_NO_COMMON_ALGORITHM = re.compile(r"Unable to negotiate .*")
_UNUSABLE_KEY = re.compile(r"Load key .*|.*signing failed.*")
_MOST_LINES = 200
_MOST_BYTES = 1 << 16


class RouteTranscript:
    """Each host's `ssh` has a log of its own. That leaves their shared standard error to banners and a ProxyCommand."""

    def __init__(self, route: Sequence[Hop]) -> None:
        self.logs = [Transcript(hop, is_jump=hop is not route[-1]) for hop in route]
        self._from_proxy = bytearray()
        self._shown_bytes = 0

    @property
    def has_met_a_server(self) -> bool:
        return any(each.has_met_the_server for each in self.logs)

    @property
    def factors(self) -> int:
        return sum(each.factors for each in self.logs)

    def add_from_proxy(self, data: bytes) -> None:
        if len(self._from_proxy) < _MOST_BYTES:
            self._from_proxy += data

    def take_unshown(self) -> str:
        """What a ProxyCommand wants the person to do, or the instructions that come with a question."""
        start, self._shown_bytes = self._shown_bytes, self._from_proxy.rfind(b"\n") + 1
        lines = _remarks(self._from_proxy[start : self._shown_bytes])
        for each in self.logs:
            lines += each.take_unshown()
        return "\n".join(lines)

    def failure(self, advice: str | None, key_sufficed: bool) -> NoVerdict:
        """`key_sufficed` if an earlier login of this run needed nothing else."""
        *jumps, destination = self.logs
        on_the_way = [] if self.has_met_a_server else _remarks(self._from_proxy)
        if destination.has_met_the_server:
            return destination.failure([], advice, key_sufficed)
        for jump in jumps:
            if isinstance(error := jump.failure([], advice, False), LoginRefused):
                return error
            on_the_way += jump.said
        return destination.failure(on_the_way, advice, key_sufficed)


def _remarks(data: bytearray) -> list[str]:
    lines = (line.rstrip() for line in data.decode(errors="replace").splitlines())
    return [line for line in lines if line and not _ROUTINE.match(line)]


class Transcript:
    """The log of one `ssh`."""

    def __init__(self, hop: Hop, is_jump: bool) -> None:
        self._is_jump = is_jump
        self._hop = hop
        self._unfinished = b""
        self.said: list[str] = []  # all but the routine lines
        self._unshown: list[str] = []
        self._tried: list[str] = []
        self._accepts = ""
        self.has_met_the_server = False
        self.factors = 0  # that the server has accepted so far

    def add(self, data: bytes) -> None:
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        for line in (each.decode(errors="replace").rstrip() for each in lines):
            if not _ROUTINE.match(line):
                if line and len(self.said) < _MOST_LINES:
                    self.said.append(line)
                    self._unshown.append(line)
                continue
            if _WORTH_LOGGING.match(line.removeprefix("debug1: ")):
                log.debug("%s: ssh: %s", self._hop.alias, line.removeprefix("debug1: "))
            if found := _ACCEPTS.match(line):
                self._accepts = found[1].replace(",", ", ")
            elif found := _OFFERED_KEY.match(line) or _METHOD.match(line):
                self._tried.append(found[1])
            elif line.startswith("Authenticated using"):
                self.factors += 1
            elif line.startswith("debug1: Remote protocol version"):
                self.has_met_the_server = True

    def take_unshown(self) -> list[str]:
        lines, self._unshown = self._unshown, []
        return lines

    def failure(self, on_the_way: Sequence[str], advice: str | None, key_sufficed: bool) -> NoVerdict:
        """`on_the_way` is what a ProxyCommand or a jump host's `ssh` has said."""
        lines = [*on_the_way, *self.said]
        hop, said = self._hop, "\n".join(lines)
        who = f"{hop.user}@{hop.hostname}"
        if not self._accepts and _HOST_KEY.search(said):  # later, the log has a server's instructions too
            return self._host_key_refused(said)
        if found := _NO_COMMON_ALGORITHM.search(said):
            return LoginRefused(f"{found[0]}.", "If you trust one of those, allow it in your ssh_config.")
        if _SHORT_HOST_KEY.search(said):
            return HostKeyRefused(
                f"The host key of {hop.hostname} is shorter than RequiredRSASize allows.",
                "Ask its administrator for a longer one.",
            )
        if not _REFUSED.search(said):
            complaint = " ".join(lines[-3:]).removeprefix("ssh: ") or "ssh ended without a word"
            return Unreachable(
                f"Cannot reach {hop.hostname} on port {hop.port}: {complaint.rstrip('.')}.", CHECK_THE_ADDRESS
            )
        if key_sufficed:
            return KeyNoLongerAccepted.of(who)
        if not self._accepts:  # the refusal is that of an `ssh` in the ProxyCommand
            return LoginRefused(next(line for line in lines if _REFUSED.search(line)), advice)
        if "Too many" in said:
            advice = "The server closed the connection. If you have many keys, set IdentitiesOnly and IdentityFile."
        tried = ", ".join(dict.fromkeys(self._tried)) or "nothing to try"
        return LoginRefused(
            f"{refused(who, self._is_jump)} ({tried}; the server accepts {self._accepts}).",
            advice or key_advice(self._is_jump),
            "\n".join(_UNUSABLE_KEY.findall(said)) or None,
        )

    def _host_key_refused(self, said: str) -> HostKeyRefused:
        name = (
            found[1]
            if (found := re.search(r"[Hh]ost key (?:is known )?for (\S+)", said))
            else self._hop.hostname
        )
        if "has changed" in said.lower():
            return HostKeyRefused(
                f"The host key of {name} has changed. Someone may be intercepting the connection.",
                how_to_forget(name),
            )
        if "revoked" in said.lower():
            return HostKeyRefused(f"The host key of {name} is marked as revoked.")
        return HostKeyRefused(f"The host key of {name} is not known.", HOW_TO_ADD)
