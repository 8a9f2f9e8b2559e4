"""What Triton needs to build its kernels' launchers, and the nvcc that would build an extension."""

from __future__ import annotations

from collections.abc import Iterator
from os.path import dirname

from gpuboot.health.layers.observations import Observation, Works
from gpuboot.health.layers.python import in_use
from gpuboot.model.compat.builds import cuda_of
from gpuboot.model.compat.toolkits import first_cuda_for
from gpuboot.model.facts.compiled import Compilers
from gpuboot.model.facts.frameworks import Framework
from gpuboot.model.facts.host import Facts
from gpuboot.model.results import Finding, Skipped
from gpuboot.model.stack import dotted

_WITHOUT_LIBRARY_PATH = "2.1."  # this release of Triton asks only the loader's cache
_GET_NVCC = (
    "Before you build an extension, run `gpuboot setup --devel`, which gets the nvcc of PyTorch's CUDA."
)


def examine(facts: Facts) -> Iterator[Observation]:
    for framework in in_use(facts):
        if framework.compiled is None:
            yield Skipped("compilers", framework.why_unread or "they were not looked for")
            continue
        compilers = framework.compiled.compilers
        problems = list(_of_triton(facts, framework, compilers)) if compilers.triton else []
        yield from problems
        yield from _of_nvcc(facts, framework, compilers)
        if not problems:
            yield Works(_describe(framework, compilers))


def _describe(framework: Framework, compilers: Compilers) -> str:
    python = framework.environment.python
    parts = ["a C compiler" if compilers.has_cc else "no C compiler"]
    if python:
        parts.append("Python.h" if python.has_headers else "no Python.h")
    parts.append(f"nvcc {dotted(compilers.nvcc)}" if compilers.nvcc else "no nvcc")
    return f"{', '.join(parts)}; nothing was compiled"


def packages_for_triton(framework: Framework) -> list[str]:
    """The Ubuntu packages of what it lacks."""
    compilers = framework.compiled.compilers if framework.compiled else None
    python = framework.environment.python
    if not (compilers and compilers.triton):
        return []
    packages = [] if compilers.has_cc else ["gcc", "libc6-dev"]
    # Only the distribution's Python keeps its headers in a package.
    if python and not python.has_headers and python.path.startswith("/usr/bin/"):
        packages.append(f"python{python.version.rstrip('t')}-dev")
    return packages


def _of_triton(facts: Facts, framework: Framework, compilers: Compilers) -> Iterator[Finding]:
    """These are warnings, since PyTorch computes without Triton."""
    python = framework.environment.python
    lacks = [] if compilers.has_cc else ["a C compiler"]
    if python and not python.has_headers:
        lacks.append(f"the headers of Python {python.version}")
    if lacks:
        packages = packages_for_triton(framework)
        fix = (
            f"Run `sudo apt-get install {' '.join(packages)}`."
            if packages
            else "Use a Python that has its headers."
        )
        summary = f"torch.compile and Triton's kernels will fail: this host lacks {' and '.join(lacks)}."
        yield Finding("torch-compile-failed", "warn", summary, fix=fix)
    loaded = facts.login.as_it_is if facts.login else None
    if loaded and loaded.count and loaded.path and not triton_finds_libcuda(facts, compilers):
        summary = "torch.compile and Triton's kernels will fail: libcuda is not in the loader's cache."
        evidence = f"Triton {compilers.triton} asks `ldconfig -p`, and the library is {loaded.path}."
        fix = f"Run `sudo ldconfig {dirname(loaded.path)}`."
        yield Finding("triton-cannot-find-libcuda", "warn", summary, evidence, fix)


def triton_finds_libcuda(facts: Facts, compilers: Compilers) -> bool:
    if compilers.libcuda_is_listed:
        return True
    if (compilers.triton or "").startswith(_WITHOUT_LIBRARY_PATH):
        return False
    return bool(facts.login and facts.login.as_it_is.folder)


def _of_nvcc(facts: Facts, framework: Framework, compilers: Compilers) -> Iterator[Finding]:
    """These are information: wheels need no nvcc, and many healthy hosts have another."""
    nvcc, cuda = compilers.nvcc, cuda_of(framework.environment.packages["torch"].variant)
    if nvcc is None:
        return
    evidence = f"It is {compilers.nvcc_path}."
    if cuda and cuda[0] != nvcc[0]:
        summary = (
            f"nvcc is of CUDA {dotted(nvcc)} and PyTorch of {dotted(cuda)}, so it cannot build extensions."
        )
        yield Finding("nvcc-torch-mismatch", "info", summary, evidence, _GET_NVCC)
    for gpu in dict.fromkeys(facts.gpus):
        first = first_cuda_for(gpu.sm) if gpu.sm else None
        if first and nvcc < first:
            summary = (
                f"nvcc {dotted(nvcc)} cannot compile for the {gpu}, which needs {dotted(first)} or later."
            )
            yield Finding("nvcc-too-old-for-gpu", "info", summary, evidence, _GET_NVCC)
