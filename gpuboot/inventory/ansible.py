"""Ansible's groups and variables, as far as they say how a host is reached."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from gpuboot.errors import UsageError
from gpuboot.transport.destination import parse_destination

_FLAGS = {"-l": "user", "-p": "port", "-i": "private_key_file"}
_SSH_PLUGINS = ("ssh", "smart", "paramiko", "paramiko_ssh")


@dataclass
class Node:
    variables: dict[str, Any] = field(default_factory=dict)
    parents: set[str] = field(default_factory=set)


class Tree:
    def __init__(self) -> None:
        self.hosts: dict[str, Node] = {}
        self.groups: dict[str, Node] = {"all": Node()}

    def group(self, name: str) -> Node:
        return self.groups.setdefault(name, Node(parents={"all"}))

    def add_child(self, parent: str, child: str) -> None:
        if child == parent or child in self._ancestors(self.group(parent)):
            raise UsageError(f"The group '{child}' holds itself.")
        self.group(child).parents.add(parent)

    def add_hosts(self, group: str, names: list[str], variables: dict[str, Any]) -> None:
        self.group(group)
        for name in names:
            host = self.hosts.setdefault(name, Node())
            port = re.search(r"(?:^[^\s:]+|\]):(\d+)$", name)  # which outranks a group's
            host.variables |= ({"ansible_port": port[1]} if port else {}) | variables
            host.parents.add(group)

    def drop_ports_from_names(self) -> None:
        """To Ansible, `gpu1:2222` and `gpu1` are one host. One address with several ports stays several."""
        stems = {name: re.sub(r"^([\w.-]+):\d+$", r"\1", name) for name in self.hosts}
        ports = Counter(stem for name, stem in stems.items() if name != stem)
        listed, self.hosts = self.hosts, {}
        for name, node in listed.items():
            host = self.hosts.setdefault(stems[name] if ports[stems[name]] == 1 else name, Node())
            host.variables |= node.variables
            host.parents |= node.parents

    def _ancestors(self, node: Node) -> set[str]:
        return node.parents.union(*(self._ancestors(self.groups[name]) for name in node.parents))

    def _depth(self, group: str) -> int:
        return 1 + max(map(self._depth, self.groups[group].parents), default=0)

    def members(self) -> dict[str, tuple[str, ...]]:
        above = {name: self._ancestors(host) for name, host in self.hosts.items()}
        return {group: tuple(name for name in above if group in above[name]) for group in self.groups}

    def addresses(self) -> dict[str, str | None]:
        return {name: _address(name, self._variables(host)) for name, host in self.hosts.items()}

    def _variables(self, host: Node) -> dict[str, Any]:
        """A child's outrank its parent's, then a later name an earlier one's, and the host's own all."""
        groups = sorted(self._ancestors(host), key=lambda name: (self._depth(name), name))
        nodes = [*(self.groups[name] for name in groups), host]
        return {name: value for node in nodes for name, value in node.variables.items()}


def _address(name: str, variables: dict[str, Any]) -> str | None:
    """As an ssh command."""

    def setting(key: str) -> str:
        value = str(variables.get(f"ansible_ssh_{key}") or variables.get(f"ansible_{key}") or "")
        value = value.replace("{{ inventory_hostname }}", name)
        if "{{" in value:
            fix = "Write its value there, or put it in ~/.ssh/config."
            raise UsageError(f"ansible_{key} of {name} is a template, which only Ansible can fill in.", fix)
        return value

    connection = setting("connection").rpartition(".")[2] or "ssh"
    if connection == "local":
        return None
    if connection not in _SSH_PLUGINS:
        return f"{connection}://{name}"  # an error only if this host is chosen
    words = [word for flag, key in _FLAGS.items() if setting(key) for word in (flag, setting(key))]
    extra = " ".join(filter(None, map(setting, ("common_args", "extra_args"))))
    if not (extra or setting("host")) and (
        not words or (words[::2] == ["-p"] and name.endswith(f":{words[1]}"))
    ):
        return name
    named = parse_destination(name)
    words += [word for option, value in named.options for word in ("-o", f"{option}={value}")]
    return f"ssh {shlex.join(words)} {extra} {shlex.quote(setting('host') or named.host)}"
