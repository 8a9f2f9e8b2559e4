"""Runs an image and proves the matmul in its PyTorch: on the host's GPUs, or else as far as a CPU can."""

from __future__ import annotations

import os
import shlex
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpuboot.agent import bundle
from gpuboot.health.checks.matmul import judge_framework, judge_kernels
from gpuboot.hosts.exchange import AgentError
from gpuboot.hosts.transport.process import Output
from gpuboot.model.calls import Call, agent, call
from gpuboot.model.compat.gpus import Gpu
from gpuboot.model.compat.requirements import FAMILY
from gpuboot.model.facts.cuda import Proof, parse_proof
from gpuboot.model.facts.docker import BY_CDI, BY_GPUS, BY_RUNTIME
from gpuboot.model.limits import GPU_SECONDS, MIN_FREE_MIB, PYTORCH_SECONDS
from gpuboot.model.results import Finding, HostReport, ImageRecord, Result, SkipId, Skipped
from gpuboot.plan.image.targets import PLATFORMS
from gpuboot.runner.image.contents import Contents
from gpuboot.runner.image.engine import Engine

UNPROVEN = "gpuboot-unproven"
# Docker's 64 MB is too little for a DataLoader's workers and for NCCL. Only what is used takes memory.
SHARED_MEMORY = "--shm-size=8g"
WITHOUT_GPUS = ("--env=NVIDIA_VISIBLE_DEVICES=void",)
_ON_A_GPU = "matmul on a GPU"
_COULD_NOT_START = (125, 126, 127, 128)


def unproven_tag() -> str:
    return f"{UNPROVEN}:{os.urandom(4).hex()}"


@dataclass
class ImageProof:
    engine: Engine
    contents: Contents
    results: list[Result] = field(default_factory=list)
    gpu_flags: Sequence[str] = BY_GPUS  # of `docker run`
    on_every_gpu: bool = False

    def settle(self, interim: str | None, tag: str, host_is_target: bool, report: HostReport) -> None:
        """Reports the proof and tags the image. One that failed never takes the tag, which may be in use."""
        engine, contents = self.engine, self.contents
        failed = any(isinstance(result, Finding) and result.severity == "fail" for result in self.results)
        report.add(self.results)
        report.no_verdict |= host_is_target and contents.for_gpus and not self.on_every_gpu
        if failed:
            tag = interim or contents.id
        else:
            engine.tag(contents.id, tag, instead_of=interim)
        platform = PLATFORMS.get(contents.arch)
        report.image = ImageRecord(
            tag, contents.id, contents.size, contents.torch, platform, self._run_line(tag)
        )
        report.ready = report.status in ("ok", "warn")

    def _run_line(self, tag: str) -> str:
        """The command with which the user can run the image."""
        facts = self.engine.facts
        argv = ["docker", "run", "--rm", "-it"]
        if self.engine.needs_sudo:
            argv.insert(0, "sudo")
        # An image without PyTorch may still use GPUs, so it gets them if the host has any.
        if self.contents.for_gpus or (self.contents.torch is None and facts and facts.gpus):
            argv += self.gpu_flags
        return shlex.join([*argv, SHARED_MEMORY, tag])


def prove(
    engine: Engine,
    contents: Contents,
    targets: Sequence[Gpu],
    imports: Sequence[str] = (),
    compiled: bool = False,
) -> ImageProof:
    result = ImageProof(engine, contents)
    if contents.torch is None:
        result.results.append(
            Skipped("the matmul, and whether PyTorch fits", "no PyTorch was found in the image")
        )
        return result

    def matmul(gpus: list[dict[str, Any]] | None) -> Call[dict[str, Any]]:
        return call(
            agent.gpu.proofs.in_framework,
            found=gpus,
            command=None,
            imports=list(imports),
            compiled=compiled,
            timeout=PYTORCH_SECONDS,
        )

    proof = _on_gpus(result, matmul) if contents.for_gpus else None
    if isinstance(proof, Proof):
        result.on_every_gpu = bool(proof.outcomes) and all(outcome.correct for outcome in proof.outcomes)
    else:
        if proof:
            result.results.append(proof)
        _, proof = _run(engine, contents, WITHOUT_GPUS, matmul(None))
        if "exec format error" in (proof.error or ""):
            result.results.append(
                Skipped("matmul", f"this Docker engine cannot run {contents.arch} programs")
            )
            return result
    if _driver_is_too_old(proof):
        summary = "The image refuses to start on this driver."
        fix = "Use a base image with an older CUDA, or upgrade the driver."
        result.results.append(Finding("driver-too-old-for-image", "fail", summary, proof.error, fix))
        return result
    result.results += judge_framework(
        proof, "pytorch", contents.torch, [name for name in imports if name not in FAMILY]
    )
    if contents.for_gpus:
        result.results += judge_kernels(proof, targets)
    return result


def _on_gpus(result: ImageProof, matmul: Callable[[list[dict[str, Any]]], Call[object]]) -> Proof | Skipped:
    """The proof, or why there is none."""
    engine, contents = result.engine, result.contents
    facts = engine.facts
    name = engine.host.name
    if not (facts and facts.driver_works):
        return Skipped(
            _ON_A_GPU, f"{name} has no working driver" if facts and facts.gpus else f"{name} has no GPU"
        )
    if objections := contents.objections(facts):
        return Skipped(_ON_A_GPU, f"the image is not for {name}: {objections[0]}")
    try:
        find = call(agent.gpu.targets.find, min_free_mib=MIN_FREE_MIB, timeout=GPU_SECONDS)
        found = engine.host.call(find, limit=3 * GPU_SECONDS)
    except AgentError as error:
        return Skipped(_ON_A_GPU, error.message.rstrip("."))
    if all(target["skip"] for target in found):
        return Skipped(_ON_A_GPU, f"no GPU is free: {found[0]['skip']}")
    refusals = {}
    for flags in _gpu_flags_to_try(engine):
        started, proof = _run(engine, contents, flags, matmul(found))
        if started or _driver_is_too_old(proof):
            result.gpu_flags = flags
            return proof
        refusals[flags] = proof.error
    why = f"Docker gives containers no GPU there, which gpuboot's setup can fix: {refusals[BY_GPUS]}"
    return Skipped(_ON_A_GPU, why, SkipId.NO_GPU_IN_DOCKER)


def _gpu_flags_to_try(engine: Engine) -> Iterator[tuple[str, ...]]:
    if engine.info.get("CDISpecDirs"):
        yield BY_CDI
    yield BY_GPUS
    if "nvidia" in engine.info.get("Runtimes", {}):
        yield BY_RUNTIME


def _driver_is_too_old(proof: Proof) -> bool:
    """NVIDIA's runtime says this when the driver does not meet the image's NVIDIA_REQUIRE_CUDA."""
    return "unsatisfied condition" in (proof.error or "")


def _run(
    engine: Engine, contents: Contents, flags: Sequence[str], matmul: Call[object]
) -> tuple[bool, Proof]:
    """Whether the container started, and its proof."""
    started, answer = call_in_image(engine, contents, flags, matmul)
    return started, parse_proof(answer)


def call_in_image(
    engine: Engine, contents: Contents, flags: Sequence[str], function: Call[object]
) -> tuple[bool, dict[str, Any]]:
    """Whether the container started, and the function's result or an `error`."""
    output = Output()
    finished = threading.Event()

    def request() -> Iterator[bytes]:
        yield bundle.request(function.function, function.args)
        finished.wait()  # the agent in the container exits when its input closes, so keep it open

    options = [
        "--rm",
        "--interactive",
        "--network=none",
        "--no-healthcheck",
        f"--entrypoint={contents.python}",
    ]
    try:
        argv = ["run", *options, *flags, contents.id, "-I", "-B", "-c", bundle.BOOTSTRAP]
        code = engine.cli(argv, output, request(), limit=PYTORCH_SECONDS + 2 * GPU_SECONDS)
    finally:
        finished.set()
    for raw_line in output.out.encode().splitlines():
        message = bundle.decode(raw_line)
        if message and ("result" in message or "error" in message):
            return True, message.get("result", message)
    errors = [line for line in output.err.splitlines() if line.strip() and "docker run --help" not in line]
    error = "\n".join(errors[-4:]) or f"the container ended with status {code}"
    return code not in _COULD_NOT_START, {"error": error}
