"""What both SSH clients ask and say about a host's key."""

from __future__ import annotations

from gpuboot.hosts.transport.process import HostKeyRefused
from gpuboot.model.operator import Operator

HOW_TO_ADD = "Add it to known_hosts, or pass --accept-new-host-key."


def how_to_forget(name: str) -> str:
    return f"If you know that the host was reinstalled, run: ssh-keygen -R '{name}'"


def require_trust(name: str, key: str, operator: Operator, may_ask: bool) -> None:
    """Raises unless the person accepts this unknown `key`, which is its kind and fingerprint."""
    unknown = f"The host key of {name} is not known: {key}."
    if not may_ask:
        raise HostKeyRefused(unknown, HOW_TO_ADD)
    if not operator.confirm(f"{unknown}\nTrust it?"):
        raise HostKeyRefused(f"The host key of {name} was not accepted.")
