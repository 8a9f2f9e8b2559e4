"""Which libcuda a login gets, and what it gets without its own variables."""

from __future__ import annotations

import os
from typing import Any

from .. import profiles, shell
from ..gpu import driver_paths


def with_only(variables: dict[str, str]) -> list[str]:
    """The words that give a command these of the watched variables, and the driver's hidden folder."""
    paths = filter(None, [variables.get("LD_LIBRARY_PATH"), driver_paths.hidden_library_folder()])
    kept = {**variables, "LD_LIBRARY_PATH": ":".join(paths)}
    unset = [word for name in profiles.WATCHED for word in ("-u", name)]
    return ["env", *unset, *(f"{name}={value}" for name, value in kept.items())]


def login(interactive: bool, timeout: float) -> dict[str, Any]:
    found = profiles.variables(interactive)
    values = {name: each["value"] for name, each in found.items()}
    trials = {"as_it_is": (values, "libcuda.so.1")}
    if values:
        trials["bare"] = ({}, "libcuda.so.1")
    if values.get("LD_LIBRARY_PATH"):
        trials["unversioned"] = (values, "libcuda.so")  # the name that Numba and Triton try

    def attempt(trial: tuple[dict[str, str], str]) -> dict[str, Any]:
        command = [*with_only(trial[0]), *shell.agent_command()]
        answer = shell.call_apart("gpu.cuda.try_library", {"library": trial[1]}, timeout, command=command)
        folders = trial[0].get("LD_LIBRARY_PATH", "").split(":")
        holders = [each.rstrip("/") for each in folders if each and os.path.exists(f"{each}/{trial[1]}")]
        return {**answer, "folder": next(iter(holders), None)}

    return {"variables": found, **dict(zip(trials, shell.side_by_side(attempt, list(trials.values()))))}
