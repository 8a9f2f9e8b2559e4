"""Checks host keys as OpenSSH does. Fabric checks none, and Paramiko misreads known_hosts."""

from __future__ import annotations

import base64
import binascii
import hmac
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import paramiko
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as ssh

from gpuboot.hosts.transport.host_keys import how_to_forget, require_trust
from gpuboot.hosts.transport.process import HostKeyRefused
from gpuboot.hosts.transport.ssh_config import Hop
from gpuboot.inputs.textfile import read_text
from gpuboot.model.log import get_logger
from gpuboot.model.operator import Operator

log = get_logger(__name__)
_CERTIFICATE = "-cert-v01@openssh.com"


@dataclass(frozen=True)
class Entry:
    marker: str
    key_type: str
    key: str  # base64
    place: str  # file:line


def _matches(patterns: str, name: str) -> bool:
    if patterns.startswith("|1|"):
        try:
            salt, digest = map(base64.b64decode, patterns[3:].split("|"))
        except (ValueError, binascii.Error):
            return False
        return hmac.digest(salt, name.encode(), "sha1") == digest
    hits = [pattern for pattern in patterns.lower().split(",") if _fits(pattern.lstrip("!"), name)]
    return bool(hits) and not any(hit.startswith("!") for hit in hits)


def _fits(pattern: str, name: str) -> bool:
    if "*" not in pattern and "?" not in pattern:  # each host of a fleet reads every line
        return pattern == name
    return bool(re.fullmatch(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), name))


def _entries(path: Path, name: str) -> Iterator[Entry]:
    if not os.access(path, os.R_OK) or path.is_dir():
        return
    lines = read_text(str(path), "replace").splitlines()
    for number, line in enumerate(lines, 1):
        words = line.split()
        marker = words.pop(0) if words and words[0].startswith("@") else ""
        if len(words) >= 3 and not words[0].startswith("#") and _matches(words[0], name):
            yield Entry(marker, words[1], words[2], f"{path}:{number}")


class KnownHosts(paramiko.MissingHostKeyPolicy):
    """Paramiko is given no keys of its own, so it brings every host key here."""

    def __init__(self, hop: Hop, accept_new: bool, operator: Operator, seen: dict[str, str]) -> None:
        self._hop = hop
        self._accept_new = accept_new
        self._operator = operator
        self._seen = seen
        address = hop.hostname if hop.port == 22 else f"[{hop.hostname}]:{hop.port}"
        self._name = (hop.get("hostkeyalias") or address).lower()
        files = [*hop.paths("userknownhostsfile"), *hop.paths("globalknownhostsfile")]
        self._known = [entry for path in files for entry in _entries(path, self._name)]
        if not self._known and not hop.get("hostkeyalias"):
            # OpenSSH also accepts a key that is recorded without the port.
            self._portless = [entry for path in files for entry in _entries(path, hop.hostname.lower())]
        else:
            self._portless = []

    def preferred(self, algorithms: tuple[str, ...]) -> tuple[str, ...]:
        """Ask first for the kinds of key that are on record, or a known host would look changed."""
        entries = [*self._known, *self._portless]
        recorded = {entry.key_type for entry in entries if not entry.marker}
        has_authority = any(entry.marker == "@cert-authority" for entry in entries)

        def on_record(algorithm: str) -> bool:
            if algorithm.endswith(_CERTIFICATE):
                return has_authority
            return ("ssh-rsa" if algorithm.startswith("rsa-") else algorithm) in recorded

        return tuple(sorted(algorithms, key=lambda algorithm: not on_record(algorithm)))

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        text = key.get_base64()
        entries = [*self._known, *self._portless]
        log.debug(
            "%s: its host key is %s %s; known_hosts has %s",
            self._hop.alias,
            key.get_name(),
            key.fingerprint,
            ", ".join(entry.place for entry in entries) or "no entry for it",
        )
        authority = self._signing_authority(key)
        for entry in entries:
            if entry.marker == "@revoked" and entry.key in (text, authority):
                raise HostKeyRefused(f"The host key of {self._name} is marked as revoked in {entry.place}.")
        if any(
            (entry.marker, entry.key) in (("", text), ("@cert-authority", authority)) for entry in entries
        ):
            return
        places = [entry.place for entry in self._known if not entry.marker]
        if places or self._seen.get(self._name, text) != text:
            where = f"in {places[0]}" if places else "seen earlier in this run"
            raise HostKeyRefused(
                f"The host key of {self._name} has changed: it is now {key.fingerprint}, which is not the key "
                f"{where}. Someone may be intercepting the connection.",
                how_to_forget(self._name),
            )
        if self._name not in self._seen:
            self._accept_unknown(key)
            self._seen[self._name] = text

    def _signing_authority(self, key: paramiko.PKey) -> str | None:
        """The key that signed this host's certificate, if it has one that is valid for it now."""
        if key.public_blob is None:
            return None
        line = key.public_blob.key_type.encode() + b" " + base64.b64encode(key.public_blob.key_blob)
        try:
            certificate = ssh.load_ssh_public_identity(line)
            assert isinstance(certificate, ssh.SSHCertificate)
            certificate.verify_cert_signature()
        except (ValueError, InvalidSignature, UnsupportedAlgorithm):
            return None
        name = (self._hop.get("hostkeyalias") or self._hop.hostname).lower()
        principals = ",".join(
            principal.decode(errors="replace") for principal in certificate.valid_principals
        )
        if (
            certificate.type is not ssh.SSHCertificateType.HOST
            or not certificate.valid_after <= time.time() < certificate.valid_before
            or certificate.critical_options
            or (principals and not _matches(principals, name))
        ):
            return None
        signer = certificate.signature_key().public_bytes(ssh.Encoding.OpenSSH, ssh.PublicFormat.OpenSSH)
        return signer.split()[1].decode()

    def _accept_unknown(self, key: paramiko.PKey) -> None:
        policy = (self._hop.get("stricthostkeychecking") or "ask").lower()
        if not self._accept_new and policy not in ("no", "off", "false", "accept-new"):
            may_ask = policy == "ask" and self._operator.interactive
            require_trust(self._name, f"{key.get_name()} {key.fingerprint}", self._operator, may_ask)
        self._record(key)

    def _record(self, key: paramiko.PKey) -> None:
        name = (
            paramiko.HostKeys.hash_host(self._name)
            if self._hop.enabled("hashknownhosts", False)
            else self._name
        )
        paths = self._hop.paths("userknownhostsfile")
        if not paths:
            return
        path = paths[0]
        line = f"{name} {key.get_name()} {key.get_base64()}\n"
        try:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            if path.is_file() and path.read_bytes()[-1:] not in (b"", b"\n"):
                line = f"\n{line}"  # the file's last line has no line break
            with path.open("ab") as file:
                file.write(line.encode())
        except OSError as error:
            self._operator.say(f"Could not record the host key in {path}: {os.strerror(error.errno or 0)}.")
