"""The public Python API. These functions never prompt and never print."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from gpuboot import commands
from gpuboot.config import load
from gpuboot.errors import GpubootError
from gpuboot.interaction import Operator
from gpuboot.matching import Match
from gpuboot.report import Report

__all__ = ["GpubootError", "check", "doctor", "match", "setup", "snapshot"]

PathName = str | os.PathLike[str]


def setup(
    *hosts: str,
    dry_run: bool = False,
    yes: bool | None = None,
    torch: str | None = None,
    python: str | None = None,
    env: PathName | None = None,
    driver: str | None = None,
    cpu: bool | None = None,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
    packages: Sequence[str] = (),
    requirements: Sequence[PathName] = (),
    config: PathName | None = None,
) -> Report:
    """As `gpuboot setup`. Nothing changes without `yes=True`. Other settings go in `config`."""
    flags = {"yes": yes, "torch": torch, "python": python, "env": env, "driver": driver, "cpu": cpu}
    lists = {"only": only, "skip": skip, "with": packages, "requirements": requirements}
    wishes, access = load({**flags, **lists, "image": None}, config)
    return Report(commands.setup(hosts, (), wishes, access, dry_run, Operator()))


def check(
    *hosts: str,
    level: str | None = None,
    burn: str | None = None,
    expect: str | None = None,
    gpus: Sequence[int] = (),
    passive: bool | None = None,
    config: PathName | None = None,
) -> Report:
    """As `gpuboot check`. Other settings go in `config`."""
    flags = {"level": level, "burn": burn, "expect": expect, "gpus": gpus, "passive": passive}
    return Report(commands.check(hosts, (), *load(flags, config), Operator()))


def doctor(
    *hosts: str,
    fix: bool = False,
    yes: bool | None = None,
    env: PathName | None = None,
    files: Sequence[PathName] = (),
    config: PathName | None = None,
) -> Report:
    """As `gpuboot doctor`; `files` is --from. Nothing changes without `fix=True` and `yes=True`."""
    wishes, access = load({"yes": yes, "env": env}, config)
    return Report(
        commands.doctor(hosts, [os.fspath(each) for each in files], wishes, access, fix, False, Operator())
    )


def snapshot(host: str | None = None, *, config: PathName | None = None) -> dict[str, Any]:
    """As `gpuboot snapshot`: a redacted snapshot, ready for `json.dump`."""
    return commands.snapshot(host, *load({}, config), Operator())


def match(
    *gpus: str,
    driver: str | None = None,
    python: str = "3.12",
    arch: str = "x86_64",
    torch: str | None = None,
) -> Match:
    """As `gpuboot match`: the driver and PyTorch for one host with these GPUs."""
    return Match(gpus, driver, python, arch, torch)
