"""Pins an environment's PyTorch, so that a later `pip install` or `uv pip install` cannot swap it."""

from __future__ import annotations

import re
import shlex
from urllib.parse import quote

from gpuboot.compat.requirements import FAMILY
from gpuboot.facts.python import Environment
from gpuboot.steps.plan import Op, Situation, op
from gpuboot.templating import render


def installed_pins(environment: Environment) -> list[str]:
    return [
        f"{name}==={environment.packages[name].version}" for name in FAMILY if name in environment.packages
    ]


def pin_ops(situation: Situation, environment: Environment) -> list[Op]:
    """The writes that are still needed."""
    facts = situation.facts
    path = f"{environment.path}/gpuboot-constraints.txt"
    # pip and uv split their settings at spaces.
    reference = f"file://{quote(path)}" if " " in path else path
    # Ours take the place of the host's constraint files, so they carry those on.
    inherited = [line for lines in (facts.pip.constraints.values() if facts.pip else ()) for line in lines]
    inherited = [line for line in inherited if not re.match(rf"(?i)({'|'.join(FAMILY)})\s*[<>=!~@]", line)]
    constraints = render("constraints.txt", lines=installed_pins(environment) + inherited)

    additions = {"PIP_CONSTRAINT": (reference, " "), "UV_CONSTRAINT": (reference, " ")}
    if facts.cuda and facts.cuda.library_folder:
        additions["LD_LIBRARY_PATH"] = (facts.cuda.library_folder, ":")
    enter = [_append(name, *addition) for name, addition in additions.items()]

    ops = []
    if not environment.has_pip_conf:  # this one works in any shell, and without activation
        ops.append(
            op(
                "venv.write",
                path=f"{environment.path}/pip.conf",
                content=f"[install]\nconstraint = {reference}\n",
            )
        )
    if not all(line in (environment.activate or "") for line in enter):
        leave = [_restore(name) for name in additions]
        ops.append(
            op(
                "venv.extend_activate",
                path=f"{environment.path}/bin/activate",
                on_activate=enter,
                on_deactivate=leave,
            )
        )
    if environment.constraints != constraints:  # first: the others point to it
        ops.insert(0, op("venv.write", path=path, content=constraints))
    return ops


def _append(name: str, value: str, separator: str) -> str:
    return (
        f'_GPUBOOT_{name}="${{{name}-}}"; export {name}="${{{name}:+${name}{separator}}}"{shlex.quote(value)}'
    )


def _restore(name: str) -> str:
    saved = f"_GPUBOOT_{name}"
    restore = f'{name}="${saved}"; [ -n "${name}" ] || unset {name}; unset {saved}'
    return f'if [ -n "${{{saved}+x}}" ]; then {restore}; fi'
