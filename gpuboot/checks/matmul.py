"""Judges a matmul proof."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from gpuboot.compat.requirements import FAMILY
from gpuboot.facts import Facts
from gpuboot.facts.cuda import Outcome, Proof
from gpuboot.report import ROUTES, Finding, Proven, Skipped

Route = Literal["driver", "pytorch", "container"]
_FIXES = {
    "SYSTEM_NOT_READY": "Start Fabric Manager, in the driver's version: `gpuboot setup` does.",
    "STUB_LIBRARY": "Take CUDA's stubs folder off LD_LIBRARY_PATH.",
    "DRIVER_MISMATCH": "Reboot, or take a CUDA compat folder off LD_LIBRARY_PATH.",
    "no kernel image": "This PyTorch has no kernels for the GPU: name another with `gpuboot setup --torch`.",
}


def through_the_driver(facts: Facts) -> Iterator[Finding | Skipped | Proven]:
    if facts.matmul is None:
        yield Skipped("matmul", "no matmul ran: this report only reads")
    elif not (facts.matmul.outcomes or facts.matmul.error):
        yield Skipped("matmul", "no GPU was chosen")
    elif facts.matmul.outcomes or facts.driver_works:
        yield from judge(facts.matmul, "driver")
    else:
        yield Skipped("matmul", "no driver works" if facts.gpus else "there is no GPU")


def judge(proof: Proof, route: Route, detail: str | None = None) -> Iterator[Finding | Skipped | Proven]:
    where = ROUTES[route]
    if proof.error:
        yield Finding(
            "matmul-failed", "fail", f"The matmul could not start {where}.", proof.error, _fix(proof.error)
        )
        return
    for outcome in proof.outcomes:
        if outcome.skipped:
            yield Skipped(f"matmul {where} on GPU {outcome.gpu}", outcome.skipped)
        elif not outcome.correct:
            yield failure(outcome, where)
    if not all(outcome.skipped for outcome in proof.outcomes):
        device: Literal["gpu", "cpu"] = "cpu" if proof.outcomes[0].gpu is None else "gpu"
        yield Proven(
            route, sum(outcome.correct for outcome in proof.outcomes), len(proof.outcomes), device, detail
        )


def judge_pytorch(proof: Proof, build: str, import_fix: str) -> Iterator[Finding | Skipped | Proven]:
    """The matmul, the imports beside it, and torch.compile."""
    yield from judge(proof, "pytorch", build)
    for outcome in proof.outcomes:
        for name, error in outcome.import_errors.items():
            if name in FAMILY:
                yield Finding(f"{name}-mismatch", "fail", f"{name} cannot be imported.", error, import_fix)
            else:
                yield Finding("import-failed", "warn", f"{name} cannot be imported.", error, import_fix)
        if outcome.compiled and outcome.compiled.correct:
            yield Proven("torch.compile", 1, 1)
        elif outcome.compiled and outcome.compiled.wrong:
            yield failure(outcome.compiled, "through torch.compile")
        elif outcome.compiled:
            yield Finding(
                "torch-compile-failed", "warn", "torch.compile does not work.", outcome.compiled.detail
            )


def failure(outcome: Outcome, where: str) -> Finding:
    if outcome.wrong:
        evidence = f"Wrong elements: {outcome.wrong}. The first: {outcome.detail}."
        fix = "Do not trust results from this device. Run the check again, and report it to the host's owner."
        return Finding(
            "matmul-wrong", "fail", f"The matmul {where} gave a wrong result.", evidence, fix, outcome.gpu
        )
    if outcome.hung:
        fix = "`sudo dmesg | grep Xid` may show why; a reboot usually frees the GPU."
        return Finding(
            "matmul-hung", "fail", f"The matmul {where} did not finish.", outcome.detail, fix, outcome.gpu
        )
    return Finding(
        "matmul-failed",
        "fail",
        f"The matmul {where} failed.",
        outcome.detail,
        _fix(outcome.detail),
        outcome.gpu,
    )


def _fix(error: str) -> str | None:
    return next((fix for text, fix in _FIXES.items() if text in error), None)
