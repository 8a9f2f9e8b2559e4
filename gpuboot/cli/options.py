"""Options that several commands share. None means "not given", so that gpuboot.yaml can speak."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from gpuboot.report import HostReport

Command = TypeVar("Command", bound=Callable[..., Any])

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document and nothing else.")
strict = click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
env = click.option("--env", metavar="FOLDER|conda:NAME", help="The environment.  [default: ~/.gpuboot/env]")
current_env = click.option(
    "--env", metavar="FOLDER|conda:NAME", help="The environment.  [default: the one last set up]"
)
folder = click.option("-C", "--folder", metavar="FOLDER", help="Start in this folder on the host.")
mirror = click.option("--mirror", metavar="ustc|tuna|aliyun", help="Download from this mirror in China.")
torch = click.option(
    "--torch", metavar="VERSION", help="Such as 2.11, 2.11.0+cu128 or cu126.  [default: the newest that runs]"
)
sudo_password = click.option(
    "--sudo-password-file", metavar="FILE", help="Read sudo's password from this file."
)


def switch(name: str, help: str, *aliases: str) -> Callable[[Command], Command]:
    return click.option(*aliases, name, is_flag=True, default=None, help=help)


def several(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def gpu(help: str) -> Callable[[Command], Command]:
    return click.option("--gpu", multiple=True, metavar="NAME", help=help)


def files(what: str) -> Callable[[Command], Command]:
    help = f"{what} in place of a host; - is standard input."
    return click.option("--from", "files", multiple=True, metavar="FILE", help=help)


consent = several(
    switch("--yes", "Accept the plan, and the reboot of an idle host.", "-y"),
    switch("--interrupt", "Go ahead even where that ends someone's work."),
    switch("--no-reboot", "Leave a reboot to me."),
)
connection = several(
    click.option("--config", metavar="FILE", help="Settings in YAML.  [default: ./gpuboot.yaml]"),
    click.option("-i", "--identity", multiple=True, metavar="FILE", help="An SSH private key."),
    click.option("-p", "--port", metavar="PORT", help="The SSH port."),
    click.option("-F", "--ssh-config", metavar="FILE", help="Use this in place of ~/.ssh/config."),
    switch("--accept-new-host-key", "Trust and record a host key that is not known yet."),
    click.option(
        "--ssh-password-file", metavar="FILE", help="Read the SSH password or passphrase from this file."
    ),
)
libraries = several(
    click.option(
        "--with", "with_", multiple=True, metavar="PACKAGE", help="A library to add, such as lightning."
    ),
    click.option(
        "-r", "--requirements", multiple=True, metavar="FILE", help="A requirements.txt or pyproject.toml."
    ),
)
image_contents = several(
    click.option("--base", metavar="IMAGE", help="The base image.  [default: ubuntu:24.04]"),
    click.option("--apt", multiple=True, metavar="PACKAGE", help="An apt package for the image."),
    click.option("--source", metavar="FOLDER", help="Copy this folder to /app in the image."),
    click.option("--command", metavar="COMMAND", help="What the image runs."),
    switch("--slim", "Leave the compiler that torch.compile needs out of the image."),
    switch("--healthcheck", "Mark a container unhealthy when it loses its GPUs."),
)
tag = click.option("-t", "--tag", metavar="NAME:TAG", help="The image's name.  [default: gpuboot:latest]")


def conclude(reports: Sequence[HostReport], as_json: bool, strict: bool) -> int:
    """The exit code."""
    from gpuboot.report import Report

    report = Report(reports, strict)
    if as_json:
        print_json(report.to_json())
    return report.exit_code


def print_json(document: dict[str, Any]) -> None:
    click.echo(json.dumps(document, indent=2))
