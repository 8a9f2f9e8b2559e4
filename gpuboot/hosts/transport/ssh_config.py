"""Resolves a destination as OpenSSH would, by asking OpenSSH where it is installed."""

from __future__ import annotations

import getpass
import os
import re
import shutil
import socket
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from gpuboot.inputs.inventory.destination import Destination, parse_destination
from gpuboot.inputs.textfile import read_text
from gpuboot.model.errors import UsageError

CONNECT_SECONDS = 20
LOGIN_SECONDS = 120  # a person may be typing a code or touching a key
KEEPALIVE_SECONDS = 15
_MAX_JUMPS = 10
_DEFAULTS = {
    "identityfile": [f"~/.ssh/id_{kind}" for kind in ("rsa", "ecdsa", "ed25519")],
    "userknownhostsfile": ["~/.ssh/known_hosts ~/.ssh/known_hosts2"],
    "globalknownhostsfile": ["/etc/ssh/ssh_known_hosts"],
    "port": ["22"],
}


@dataclass(frozen=True)
class Hop:
    """The effective ssh_config of one host. Keys are in lower case."""

    alias: str
    values: dict[str, list[str]]

    def get(self, key: str) -> str | None:
        value = self.values.get(key, ["none"])[0]
        return None if value.lower() == "none" else value

    def enabled(self, key: str, default: bool) -> bool:
        value = self.get(key)
        return default if value is None else value.lower() not in ("no", "false", "off")

    @property
    def hostname(self) -> str:
        return self.get("hostname") or self.alias

    @property
    def port(self) -> int:
        return int(self.values["port"][0])

    @property
    def user(self) -> str:
        return self.get("user") or getpass.getuser()

    def allows(self, key: str, algorithm: str) -> bool:
        """`key` names a list of algorithms, which only OpenSSH spells out."""
        listed = self.get(key)
        return listed is None or listed[0] in "+-^" or algorithm in listed.split(",")

    def expand(self, text: str) -> str:
        """Fill in ssh_config's % tokens."""
        if "%" not in text:
            return text
        local = socket.gethostname()
        tokens = {
            "%": "%",
            "d": str(Path.home()),
            "h": self.hostname,
            "k": self.get("hostkeyalias") or self.alias,
            "L": local.split(".")[0],
            "l": local,
            "n": self.alias,
            "p": str(self.port),
            "r": self.user,
            "u": getpass.getuser(),
        }
        return re.sub("%(.)", lambda token: tokens.get(token[1], token[0]), text)

    def paths(self, key: str) -> list[Path]:
        names = self.values.get(key, [])
        if key.endswith("knownhostsfile"):
            # These come on one line, unquoted, and a path may hold spaces.
            names = [name for line in names for name in re.split(r"\s+(?=[/~]|[A-Za-z]:|__PROGRAM)", line)]
        return [
            Path(os.path.expanduser(os.path.expandvars(self.expand(name))))
            for name in names
            if name != "none"
        ]


def route(destination: Destination) -> list[Hop]:
    """The jump hosts in the order in which they are dialled, then the destination."""
    hops: list[Hop] = []
    while len(hops) <= _MAX_JUMPS:
        hops.insert(0, _resolve(destination))
        if not hops[0].get("proxyjump"):
            return hops
        destination = jump_before(hops[0], destination.config_file)
    raise UsageError(f"The ProxyJump settings for {hops[-1].alias} form a loop.")


def jump_before(hop: Hop, config_file: str | None) -> Destination:
    """The last of the hosts in `hop`'s ProxyJump."""
    earlier, _, last = hop.expand(hop.get("proxyjump") or "").rpartition(",")
    jump = parse_destination(last)
    options = (*jump.options, ("ProxyJump", earlier)) if earlier else jump.options
    return Destination(jump.host, options, config_file)


def _resolve(destination: Destination) -> Hop:
    ssh = shutil.which("ssh")
    values = _ask_openssh(ssh, destination) if ssh else _read_without_openssh(destination)
    return Hop(destination.host, {**_DEFAULTS, **values})


def arguments_for(destination: Destination) -> list[str]:
    """The end of an `ssh` command line."""
    argv = ["-F", destination.config_file] if destination.config_file else []
    for name, value in destination.options:
        argv += ["-o", f'{name}="{value}"' if name == "IdentityFile" else f"{name}={value}"]
    return [*argv, "--", destination.host]


def _ask_openssh(ssh: str, destination: Destination) -> dict[str, list[str]]:
    argv = [ssh, "-G", "-T", *arguments_for(destination)]
    try:
        answer = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    except subprocess.TimeoutExpired:
        raise UsageError(
            f"`ssh -G {destination.host}` did not finish.", "Look for a `Match exec` that hangs."
        ) from None
    if answer.returncode:
        raise UsageError(
            f"ssh rejects the settings for {destination.host}: {os.fsdecode(answer.stderr).strip()}"
        )
    values = defaultdict(list)
    for line in os.fsdecode(answer.stdout).splitlines():
        key, _, value = line.partition(" ")
        values[key].append(value)
    return values


def _read_without_openssh(destination: Destination) -> dict[str, list[str]]:
    import paramiko

    path = Path(destination.config_file or "~/.ssh/config").expanduser()
    try:
        text = read_text(str(path)) if destination.config_file or path.exists() else ""
        # Paramiko ignores Include and misreads several Match criteria, with no warning.
        if found := re.search(r"(?im)^\s*(include|match)\b", text):
            raise UsageError(
                f"{path} uses {found[1]}, which needs OpenSSH's `ssh` on this machine.",
                "Install the OpenSSH client.",
            )
        looked_up = paramiko.SSHConfig.from_text(text).lookup(destination.host)
    except paramiko.ConfigParseError as error:
        raise UsageError(f"Cannot read {path}: {error}.") from None
    values: dict[str, list[str]] = {}
    options = [(name.lower(), value) for name, value in destination.options]
    for key, value in [*options, *looked_up.items()]:
        values.setdefault(key, []).extend(value if isinstance(value, list) else [value or "none"])
    return values
