"""PyTorch in a virtual environment, installed by uv as the login user."""

from __future__ import annotations

from collections.abc import Iterator

from gpuboot.agent.secrets import scrub
from gpuboot.compat.builds import Build
from gpuboot.compat.requirements import FAMILY, requirements
from gpuboot.facts.python import Environment, Installed
from gpuboot.settings import UV_VERSION
from gpuboot.steps.indexes import Indexes, indexes_for, network
from gpuboot.steps.pins import installed_pins, pin_ops
from gpuboot.steps.plan import Action, Disruption, Op, Remark, Situation, op, unknown
from gpuboot.steps.torch_choice import Selection, select

STEP = "torch"
_CUDA_SIZE = "about 3 GB to download and 6 GB on disk"
_CPU_SIZE = "about 0.2 GB to download and 1 GB on disk"
_CUDA_BYTES, _CPU_BYTES = 5 * 10**9, 10**9  # surely too little
# The -cu12 and -cu13 forms of these write the same files, and the old form stays installed.
_OVERLAPPING = ("nvidia-cudnn", "nvidia-nccl", "nvidia-cusparselt", "nvidia-nvshmem")


def plan(situation: Situation) -> Iterator[Action | Remark]:
    environment = situation.facts.environment
    if environment is None or situation.facts.pip is None:
        yield unknown(situation, STEP, "pip" if environment else "environment")
        return
    if problem := _unfit(environment):
        yield Remark(STEP, "blocked", f"{environment.path} {problem[0]}", problem[1], "environment-unusable")
        return

    selection = select(situation)
    if not (situation.wishes.cpu or situation.facts.driver_works or "driver" in situation.wishes.steps):
        text = "no driver works, so PyTorch cannot use the GPUs yet"
        yield Remark(STEP, "warning", text, "Run setup with its driver step.", "driver-missing")
    build = selection.build
    indexes = indexes_for(situation, build)
    pins = requirements(build, selection.python) if build else {}
    if selection.keeps_installed:
        torch = environment.packages["torch"]
        wrong = [name for name in FAMILY[1:] if build and name in pins and _wrong(name, environment, build)]
        if wrong:
            wanted = [f"torch==={torch.version}", *(name + pins[name] for name in wrong), "pip"]
            replaced = [name for name in wrong if name in environment.packages]
            yield Action(
                STEP,
                "companions",
                f"install {' and '.join(wrong)} to fit {torch}",
                ops=tuple(_uv_install(situation, indexes, environment, wanted, replaced)),
                root=False,
                disrupts=Disruption.ENVIRONMENT if replaced else None,
                sources=indexes.labels,
            )
        elif (writes := pin_ops(situation, environment)) or "pip" not in environment.packages:
            # Installing what is there completes an install that a power cut ended, and adds pip.
            complete = _uv_install(situation, indexes, environment, [*installed_pins(environment), "pip"], [])
            summary = f"pin {torch} in {environment.path}"
            yield Action(
                STEP, "pin", summary, "so that pip and uv cannot swap it", (*complete, *writes), root=False
            )
        else:
            yield Remark(STEP, "kept", f"{torch} in {environment.path} fits")
        return

    assert build
    needed = _CUDA_BYTES if build.cuda else _CPU_BYTES
    size = _CUDA_SIZE if build.cuda else _CPU_SIZE
    if environment.free_bytes is not None and environment.free_bytes < needed:
        text = f"PyTorch takes {size}, and {environment.path} has {environment.free_bytes / 1e9:.1f} GB free"
        yield Remark(STEP, "blocked", text, "Free some space, or name a larger disk with --env.", "disk-full")
        return
    yield _install(situation, environment, selection, build, size)


def _unfit(environment: Environment) -> tuple[str, str] | None:
    elsewhere = "Name another folder with --env."
    if not environment.empty and not environment.ours:
        return "belongs to another user", f"Log in as that user. {elsewhere}"
    if not environment.writable:
        if environment.path.startswith(("/home/", "/Users/")):
            elsewhere += " Quote a leading ~, or your own shell turns it into your home on this machine."
        return "cannot be written by this user", f"Create it and give it to this user. Or: {elsewhere}"
    if not environment.empty and not environment.is_venv:
        return "holds files and is not a virtual environment", elsewhere
    if environment.is_venv and not environment.python:
        return (
            "is an environment whose Python no longer starts",
            "Delete it, or name another folder with --env.",
        )
    return None


def _wrong(name: str, environment: Environment, build: Build) -> bool:
    installed: Installed | None = environment.packages.get(name)
    if installed is None or str(installed.release) != getattr(build, name):
        return True
    # They fail at import beside a torch of another CUDA major version.
    return bool(build.cuda and installed.variant and installed.variant[:4] != build.variant[:4])


def _install(
    situation: Situation, environment: Environment, selection: Selection, build: Build, size: str
) -> Action:
    indexes = indexes_for(situation, build)
    old = environment.packages.get("torch")
    replaced = [name for name in FAMILY if name in environment.packages]
    if old and build.cuda:
        replaced += [f"{name}-cu{build.cuda[0]}" for name in _OVERLAPPING]
    wanted = [name + pin for name, pin in requirements(build, selection.python).items()]
    limits = [
        f"--constraints={path}" for path in (situation.facts.pip.constraints if situation.facts.pip else ())
    ]
    ops = _uv_install(situation, indexes, environment, [*limits, *wanted, "pip"], replaced)

    sources, python = indexes.labels, f"Python {selection.python}"
    if not environment.is_venv:
        interpreter = selection.interpreter.path if selection.interpreter else selection.python
        arguments = ["venv", "--no-project", "--prompt=gpuboot", f"--python={interpreter}", environment.path]
        ops.insert(1, op("uv.run", version=UV_VERSION, arguments=arguments, env=indexes.uv_environment))
        if selection.interpreter is None:
            python += " (to be downloaded)"
            sources += (scrub(situation.wishes.sources.python.url or "uv's Python builds"),)
    verb = f"replace {old} with" if old else "install PyTorch"
    return Action(
        STEP,
        "install",
        f"{verb} {build}",
        f"{selection.why}; in {environment.path}, on {python}; {size}",
        tuple(ops),
        root=False,
        disrupts=Disruption.ENVIRONMENT if old else None,
        sources=sources,
    )


def _uv_install(
    situation: Situation, indexes: Indexes, environment: Environment, wanted: list[str], replaced: list[str]
) -> list[Op]:
    arguments = [
        *(
            "pip",
            "install",
            f"--python={environment.path}/bin/python",
            "--compile-bytecode",
            "--only-binary=:all:",
        ),
        *indexes.uv_arguments,
        *(f"--reinstall-package={name}" for name in replaced),
        *wanted,
    ]
    return [
        op("uv.fetch", version=UV_VERSION, pages=indexes.uv_pages, network=network(situation)),
        op("uv.run", version=UV_VERSION, arguments=arguments, env=indexes.uv_environment),
    ]
