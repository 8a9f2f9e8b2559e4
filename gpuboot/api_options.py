"""The keyword arguments that functions of the API share. Each is the flag of the same name."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TypedDict

PathName = str | os.PathLike[str]


class Configured(TypedDict, total=False):
    config: PathName | None


class Connection(Configured, total=False):
    inventory: PathName | Sequence[PathName] | None
    parallel: int | None
    identity: PathName | Sequence[PathName] | None
    port: int | None
    ssh_config: PathName | None
    accept_new_host_key: bool | None
    ssh_password_file: PathName | None
    sudo_password_file: PathName | None


class Consent(TypedDict, total=False):
    yes: bool | None
    interrupt: bool | None
    no_reboot: bool | None
    canary: int | None


class Environment(TypedDict, total=False):
    env: PathName | None


class Software(TypedDict, total=False):
    torch: str | None
    python: str | None
    driver: str | None
    cpu: bool | None
    gpu: Sequence[str]
    mirror: str | None
    packages: Sequence[str]  # --with
    requirements: Sequence[PathName]
    devel: bool | None
    tag: str | None
    base: str | None
    apt: Sequence[str]
    source: PathName | None
    command: str | None
    slim: bool | None
    healthcheck: bool | None


class Probe(Configured, Environment, total=False):
    level: str | None
    burn: str | None
    gpus: Sequence[int]
    passive: bool | None
    include_busy: bool | None
    timeout: str | None


class Setup(Connection, Consent, Environment, Software, total=False):
    only: Sequence[str]
    skip: Sequence[str]
    framework: str | None
    image: bool | None
    lock: PathName | None


class Check(Connection, Probe, total=False):
    expect: str | None
    since: str | None
    ignore: Sequence[str]
    lock: PathName | None


class Doctor(Connection, Consent, Environment, total=False):
    pass


class Image(Connection, Software, total=False):
    platform: str | None


class Using(Connection, Environment, total=False):
    pass
