"""The work on a host, as its process table shows it. A process is work unless it is known to be harmless."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from gpuboot.agent.bundle import CALL_PREFIX

Row = dict[str, Any]

_CONTAINER = "a container"
_DOCKER_BUILD = "a Docker build"
_DOCKER_COMMAND = "a Docker command"
# What kind of work a process and its descendants are. The agent matches these against command lines,
# and stores the keys in the snapshot.
WORK_PATTERNS = {
    "gpuboot run": rf"{CALL_PREFIX}work\.workspace\.run",
    "gpuboot copy": rf"{CALL_PREFIX}work\.copying\.",
    "gpuboot check": rf"{CALL_PREFIX}gpu\.loads\.",
    "gpuboot watch": rf"{CALL_PREFIX}watch\.",
    "gpuboot setup": rf"{CALL_PREFIX}(jobs|gpu\.(proofs|container))\.",
    "gpuboot run --detach": r'^(\S*/)?sh -c .*echo "\[exit status \$status\]"',
    "tmux": r"^(\S*/)?tmux\b",
    "screen": r"^(\S*/)?(SCREEN|screen)\b",
    "Jupyter": r"^(\S+ ){0,3}\S*(jupyter(hub)?\b|ipykernel)",
    "a scheduler's job": r"^(\S*/)?(slurmstepd|sge_shepherd|condor_starter)\b|/mom_priv/jobs/",
    _DOCKER_BUILD: r"^(\S*/)?(docker(-buildx|-compose)? (.* )?(build|bake)( |$)|runc .*/buildkit/)",
    _DOCKER_COMMAND: r"^(\S*/)?docker(-buildx|-compose)?( |$)",
    _CONTAINER: r"^(\S*/)?(containerd-shim|conmon)\S* (?!-namespace moby)",
    "a virtual machine": r"^(\S*/)?(qemu-system|qemu-kvm|kvm )",
}

# Names are as /proc/PID/comm has them, cut to 15 characters. What these processes start is judged by itself.
_GPU_HELPERS = (
    "nvidia-persiste",
    "nv-fabricmanage",
    "nv-hostengine",
    "nvidia-smi",
    "nvidia-powerd",
    "nvlsm",
    "nvidia-gridd",
    "dcgm-exporter",
)
_HARMLESS_NAMES = re.compile(
    # Logins, and systemd's own helpers, which it names in brackets.
    r"sshd(-session|-auth)?|a?getty|(ssh|gpg)-agent|dbus-(daemon|broker.*)|systemd(-.*)?|\(.*\)"
    # Daemons of a stock system or a cloud image that a daemon of another name starts.
    r"|dhclient|dhcpcd|dnsmasq|master|pickup|qmgr|tlsmgr|snapfuse|lxcfs|iscsid|rpc\..*|ssm-agent-worke|core_plugin"
    r"|containerd|docker-proxy|slurmscriptd"
    # Monitoring and tunnels, which providers install by hand.
    r"|node_exporter|otelopscol|fluent-bit|telegraf|cloudflared"
)
# dockerd asks its init and its default runtime for their versions at each `docker info`, gpuboot's own included.
# They are told by name, since a process that lives so briefly often shows no command line.
_ASKED_BY_DOCKERD = ("docker-init", "runc", "crun", "nvidia-containe")
# What a stock Ubuntu runs by a timer. It is run again if a reboot cuts it short.
_HOUSEKEEPING = re.compile(
    r"(apt-daily|apt-news|esm-cache|motd-news|ua-timer|fwupd-refresh|update-notifier-.*|man-db|logrotate|fstrim"
    r"|e2scrub_all|dpkg-db-backup|sysstat-.*|systemd-tmpfiles-clean)\.service"
)
# Being part of these says nothing about what a process is.
_UNTELLING_SERVICES = re.compile(r"(sshd?(@.*)?|user@\d+)\.service")


@dataclass(frozen=True)
class Work:
    name: str  # the program's
    label: str  # for a person, such as "tmux: python (ann, pid 7)"


@dataclass(frozen=True)
class Activity:
    complete: bool  # False without root, because only root sees what other users' processes hold
    everything: tuple[Work, ...]
    on_gpus: tuple[Work, ...]
    using_docker: tuple[Work, ...]
    in_environment: tuple[Work, ...]
    maybe_in_environment: tuple[Work, ...]  # others' processes that this user cannot look into
    all_listed: bool
    has_other_containers: bool  # of containerd or Podman, which Docker does not list


def parse_activity(raw: dict[str, Any]) -> Activity:
    table = _Table(raw["table"])
    others = table.not_gpuboots()
    work = [row for row in others if row["matches"] or not table.is_harmless(row)]
    on_gpus = [row for row in others if row["gpu"] and row["name"] not in _GPU_HELPERS]
    in_environment = [row for row in others if row["in_environment"]]
    return Activity(
        complete=raw["as_root"],
        everything=table.named([*on_gpus, *in_environment, *work]),
        on_gpus=table.named(on_gpus),
        using_docker=table.named(row for row in work if _uses_docker(row)),
        in_environment=table.named(in_environment),
        maybe_in_environment=table.named(
            row for row in work if row.get("unseen") and not row["in_environment"]
        ),
        all_listed=raw.get("all_listed", True),
        has_other_containers=any(_CONTAINER in row["matches"] for row in raw["table"]),
    )


def _uses_docker(row: Row) -> bool:
    return bool(row.get("uses_docker") or {_DOCKER_BUILD, _DOCKER_COMMAND}.intersection(row["matches"]))


class _Table:
    def __init__(self, rows: list[Row]) -> None:
        self._rows = {row["pid"]: row for row in rows}

    def _lineage(self, row: Row) -> list[Row]:
        """This process, then its ancestors."""
        found = {row["pid"]: row}
        while row["parent"] in self._rows and row["parent"] not in found:
            row = self._rows[row["parent"]]
            found[row["pid"]] = row
        return list(found.values())

    def not_gpuboots(self) -> list[Row]:
        rows = list(self._rows.values())
        # A snapshot of the first release only marks the agents, and does not say what each is doing.
        agents = [row for row in rows if row.get("agent")]
        own = {ancestor["pid"] for agent in agents for ancestor in self._lineage(agent)}
        own |= {row["pid"] for row in rows if any(each.get("agent") for each in self._lineage(row))}
        return [row for row in rows if not (row.get("own") or row["pid"] in own)]

    def is_harmless(self, row: Row) -> bool:
        if row["pid"] == 1 or row["name"] in _GPU_HELPERS or _HARMLESS_NAMES.fullmatch(row["name"]):
            return True
        parent = self._rows.get(row["parent"], {}).get("name", "")
        if parent == "dockerd" and row["name"] in _ASKED_BY_DOCKERD:
            return True
        if "service" not in row:  # the first release's snapshots tell only logins from the rest
            return not (row["in_session"] or row["terminal"] or parent.startswith("sshd"))
        if _HOUSEKEEPING.fullmatch(row["service"] or ""):
            return True
        # A daemon's workers have its name. A job that it starts for someone, as cron does, has another.
        for ancestor in self._lineage(row):
            if ancestor["name"] != row["name"]:
                return bool(row["user_service"] and ancestor["name"] == "systemd")
            if ancestor["daemon"]:
                return True
        return False

    def named(self, rows: Iterable[Row]) -> tuple[Work, ...]:
        """Each job once: by the innermost process, and by one of several alike."""
        chosen = {row["pid"]: row for row in rows}
        ancestors = {ancestor["pid"] for row in chosen.values() for ancestor in self._lineage(row)[1:]}
        found: dict[tuple[str | None, str, str], Work] = {}
        for pid, row in chosen.items():
            if pid in ancestors:
                continue
            kind = self._kind(row)
            process = f"{row['name']} ({row['user']}, pid {pid})"
            work = Work(row["name"], f"{kind}: {process}" if kind else process)
            found.setdefault((kind, row["name"], row["user"]), work)
        return tuple(found.values())

    def _kind(self, row: Row) -> str | None:
        for ancestor in self._lineage(row):
            if ancestor["matches"]:
                return str(ancestor["matches"][0])
        service: str | None = row.get("service")
        return None if _UNTELLING_SERVICES.fullmatch(service or "") else service
