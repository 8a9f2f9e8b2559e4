"""Changes to an environment beyond what uv does."""

from __future__ import annotations

import importlib.metadata
import json
import os
import re
import tempfile
from typing import Any

from .. import environments, shell
from ..relay import pip_config
from . import files, transaction, uv
from .log import command

_MOST_COMPILERS = 32
_OURS = "  # gpuboot"
# Both sh and Python read this, so the environment's path may hold spaces.
_LAUNCHER = """#!/bin/sh
'''exec' "$(dirname "$0")/python" "$0" "$@" #'''
import sys
from {module} import {name}
if __name__ == "__main__":
    sys.exit({function}())
"""


def extend_activate(path: str, on_activate: list[str], on_deactivate: list[str]) -> None:
    """Put these lines into an `activate` script, replacing those that an earlier run put there."""
    text = shell.read(path) or ""
    lines = [line for line in text.splitlines() if not line.endswith(_OURS)]
    opening = next((at for at, line in enumerate(lines) if re.match(r"deactivate\s*\(\)\s*{", line)), None)
    if opening is None:
        raise shell.Failure(f"{path} is not an activate script that gpuboot can edit")
    lines[opening + 1 : opening + 1] = [f"    {line}{_OURS}" for line in on_deactivate]
    lines += [f"{line}{_OURS}" for line in on_activate]
    files.put(path, ("\n".join(lines) + "\n").encode())


def write(path: str, content: str) -> None:
    files.put(path, content.encode())


def make_current(path: str, project: str | None = None) -> None:
    """A project's environment is used in its folder, and elsewhere only if the host has no other."""
    record = {"format": 1, "environment": path}
    if project:
        write(environments.project_file(project), json.dumps({**record, "project": project}) + "\n")
    if not (project and environments.kind_of(environments.current())):
        write(environments.current_file(), json.dumps(record) + "\n")


def inherit(path: str, sites: list[str]) -> None:
    """Let an environment import what another has, behind its own packages."""
    lines = [f"import site; site.addsitedir({json.dumps(site)})\n" for site in sites]
    write(f"{environments.own_sites(path)[0]}/{environments.BASE_FILE}", "".join(lines))
    _add_launchers(path, sites)


def _add_launchers(path: str, sites: list[str]) -> None:
    """The other environment's `torchrun` would start that one's Python, which lacks what is added here."""
    for distribution in importlib.metadata.distributions(path=sites):
        for entry in distribution.entry_points:
            if entry.group != "console_scripts" or "/" in entry.name:
                continue
            program = f"{path}/bin/{entry.name}"
            target = re.match(r"([\w.]+)\s*:\s*([\w.]+)", entry.value)
            if target and not os.path.lexists(program):
                module, function = target.groups()
                write(
                    program, _LAUNCHER.format(module=module, name=function.split(".")[0], function=function)
                )
                os.chmod(program, 0o755)


def install_compiled(
    path: str, uv_version: str, arguments: list[str], env: dict[str, str], terms: dict[str, Any] | None
) -> None:
    """Install with uv, then compile the bytecode. `terms` are those of `transaction.change`.

    uv itself would also compile the test suites of SymPy, NumPy and NetworkX, which nobody imports.
    """

    def install_in(target: str, more: dict[str, str]) -> None:
        python = environments.python_of(target)
        uv.run(uv_version, ["pip", "install", f"--python={python}", *arguments], {**env, **more})
        workers = min(len(os.sched_getaffinity(0)), _MOST_COMPILERS)
        for site in environments.own_sites(target):
            options = ["-qq", f"-j{workers}", "-x", f"^{re.escape(site)}/.*/tests/", site]
            # A file that does not compile, such as a template, fails no install in pip or uv either.
            command([python, "-I", "-S", "-Wignore", "-m", "compileall", *options], may_fail=True)

    transaction.change(path, install_in, terms)


def install(
    path: str,
    uv_version: str | None,
    wanted: list[str],
    constraints: list[str],
    overrides: list[str],
    arguments: list[str],
    env: dict[str, str],
    only_add: bool,
    terms: dict[str, Any] | None,
) -> None:
    """Install with uv, or with pip if there is no `uv_version`. `only_add` keeps every installed version."""
    if only_add:
        present = environments.installed(environments.sites(path))
        pinnable = {name: version for name, version in present.items() if re.fullmatch(r"\d[\w.+]*", version)}
        constraints = [*constraints, *(f"{name}=={version}" for name, version in pinnable.items())]
    # Entered, so that a source build finds the environment's ninja and nvcc.
    prefix, variables = environments.entered(path, ["env", "-u", "PIP_CONSTRAINT", "-u", "UV_CONSTRAINT"])
    with tempfile.TemporaryDirectory(prefix="gpuboot-") as folder:
        files.put_unrecorded(f"{folder}/wanted", "\n".join(wanted).encode())
        files.put_unrecorded(f"{folder}/constraints", "\n".join(constraints).encode())
        arguments = ["install", "-r", f"{folder}/wanted", "-c", f"{folder}/constraints", *arguments]
        if overrides:
            files.put_unrecorded(f"{folder}/overrides", "\n".join(overrides).encode())
            arguments.append(f"--overrides={folder}/overrides")

        def install_in(target: str, more: dict[str, str]) -> None:
            python = environments.python_of(target)
            settings = {**variables, **env, **more}
            if uv_version:
                uv.run(uv_version, ["pip", *arguments, f"--python={python}"], settings, prefix)
            else:
                pip_config.include_environment(target)
                command(
                    [*prefix, python, "-m", "pip", "--no-input", *arguments],
                    settings,
                    name="pip",
                    downloads=True,
                )

        transaction.change(path, install_in, terms)
