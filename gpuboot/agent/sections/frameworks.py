"""Every environment with PyTorch that this login may use, and whether PyTorch computes in it."""

from __future__ import annotations

import glob
import os
from typing import Any

from .. import environments, profiles, shell
from ..gpu import proofs, targets
from . import environment, login

_MOST_TRIED = 4  # the others are judged by their files: each try imports PyTorch


def frameworks(asked: str | None, interactive: bool, min_free_mib: int, timeout: float) -> dict[str, Any]:
    """The one that is asked for, or else all that are found. The "primary" ones are in use."""
    active = [os.environ[name] for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)][:1]
    active += profiles.activated() if interactive else []
    likely = [environments.locate(asked)] if asked else [environments.current(), *active]
    paths = list(dict.fromkeys(likely if asked else [*likely, *environments.candidates()]))
    paths = [path for path, has in zip(paths, shell.side_by_side(_has_torch, paths)) if has]
    variables = {name: each["value"] for name, each in profiles.variables(interactive).items()}
    try:
        gpus = targets.find(min_free_mib, timeout, visible=variables.get("CUDA_VISIBLE_DEVICES"))
    except shell.Failure:
        gpus = []

    def examine(path: str) -> dict[str, Any]:
        found = {**environment.describe(path, ()), "asked": asked or path, "primary": path in likely}
        # Another user's environment is only read: its code is theirs to change.
        if path in paths[:_MOST_TRIED] and os.stat(path).st_uid in (0, os.geteuid()):
            free = [gpu for gpu in gpus if not gpu["skip"]]
            chosen = gpus if path == paths[0] or not free else free[:1]
            found.update(_try(path, found["distributions"], chosen, variables, timeout))
        return found

    return {"found": shell.side_by_side(examine, paths)}


def _has_torch(path: str) -> bool:
    return any(os.path.isdir(f"{site}/torch") for site in environments.sites(path))


def _try(
    path: str, packages: dict[str, str], gpus: list[dict[str, Any]], variables: dict[str, str], timeout: float
) -> dict[str, Any]:
    args = {"companions": [name for name in environment.FAMILY[1:] if name in packages]}
    libraries = variables.get("LD_LIBRARY_PATH", "")

    def attempt(search_path: str) -> dict[str, Any]:
        command = proofs.command_in(path)
        own = [word for word in command if not word.startswith("LD_LIBRARY_PATH=")]

        def on(env: dict[str, str]) -> dict[str, Any]:
            chosen = {"LD_LIBRARY_PATH": search_path, "CUDA_VISIBLE_DEVICES": env["CUDA_VISIBLE_DEVICES"]}
            arguments = {**args, "on_gpu": bool(chosen["CUDA_VISIBLE_DEVICES"])}
            argv = [*login.with_only(chosen), *(own if libraries else command)]
            return shell.call_apart("gpu.pytorch.examine", arguments, timeout, env, argv)

        proof: dict[str, Any] = proofs.on_each(gpus, on)
        if all(gpu["skip"] for gpu in gpus):
            proof["imports"] = on({"CUDA_VISIBLE_DEVICES": ""})
        return proof

    def failed(proof: dict[str, Any]) -> bool:
        parts = [*proof["targets"], proof.get("imports", {})]
        return any(each.get("error") or each.get("import_errors") for each in parts)

    proof, shadows = attempt(libraries), _shadows(path, libraries)
    if not (shadows and failed(proof)):
        return {"proof": proof}
    folders = {os.path.dirname(each) for each in shadows}
    rest = ":".join(folder for folder in libraries.split(":") if folder.rstrip("/") not in folders)
    return {"proof": proof, "shadows": [] if failed(attempt(rest)) else shadows}


def _shadows(path: str, search_path: str) -> list[str]:
    """Libraries on the search path that have the name of one in the wheels, which they outrank."""
    shipped = [
        file
        for site in map(glob.escape, environments.sites(path))
        for pattern in ("nvidia/*/lib/*.so*", "torch/lib/*.so*")
        for file in glob.glob(f"{site}/{pattern}")
    ]
    pairs = [
        (f"{folder.rstrip('/')}/{os.path.basename(file)}", file)
        for folder in filter(os.path.isabs, search_path.split(":"))
        for file in shipped
    ]
    return sorted(
        {rival for rival, file in pairs if os.path.exists(rival) and not os.path.samefile(rival, file)}
    )
