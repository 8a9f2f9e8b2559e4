"""Tells the compiled files whose faults break a package from the optional ones that healthy packages have."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from gpuboot.health.compiled import builds, linking
from gpuboot.model.compat.builds import cuda_of
from gpuboot.model.facts.compiled import Compiled, CompiledFile, CompiledPackage
from gpuboot.model.facts.frameworks import Framework
from gpuboot.model.facts.host import Facts
from gpuboot.model.results import Finding, Severity
from gpuboot.model.stack import Stack
from gpuboot.model.wording import counted, name_some

_OF_THE_DRIVER = re.compile(r"lib(cuda|nvidia-ml)\.so\.1")


def stack_in(facts: Facts, framework: Framework | None) -> Stack:
    host = Stack(
        driver=facts.driver_version, gpus=facts.gpus, glibc=facts.system.glibc, arch=facts.system.arch
    )
    if framework is None:
        return host
    environment, compiled = framework.environment, framework.compiled
    torch = environment.packages["torch"]
    versions = dict(environment.wheels or {})
    packages = list(compiled.packages.values()) if compiled else []
    versions |= {package.name: package.version for package in packages if package.version}
    return replace(
        host,
        torch=str(torch.release),
        cuda=cuda_of(torch.variant),
        is_cpu_build=torch.variant == "cpu",
        python=environment.python.version if environment.python else None,
        nvcc=compiled.compilers.nvcc if compiled else None,
        packages=versions,
        from_an_index=frozenset(each.name for each in packages if each.is_from_an_index),
        is_conda=environment.kind == "conda",
    )


def of_torch_itself(facts: Facts, framework: Framework) -> list[Finding]:
    """An import that worked overrules the files. It only warns of a NumPy that it cannot use."""
    compiled = framework.compiled
    if not compiled or "torch" not in compiled.packages:
        return []
    package = compiled.packages["torch"]
    stack = stack_in(facts, framework)
    faulty = [file for file in package.broken if file.is_for_numpy_1 or not framework.computes]
    return [finding for file in faulty if (finding := fault_of(file, package, compiled, stack))][:1]


def needed(package: CompiledPackage) -> list[CompiledFile]:
    """Its broken files that it cannot do without."""
    return [file for file in package.broken if _is_needed(file, package)]


def _is_needed(file: CompiledFile, package: CompiledPackage) -> bool:
    if file.use:
        return True
    if file.has_variants:  # the package chooses among them as it runs, and may have a way round them all
        return False
    if file.is_for_numpy_1:
        return True
    # PyTorch's extensions are often loaded by path, which no import statement shows.
    return file.extends_torch and (file.lacks_torch_symbols or not package.sound_extensions)


def lacking_libraries(file: CompiledFile) -> list[str]:
    """A package that loads libraries by path may take them from anywhere. The driver has its own layer."""
    found_anyway = file.elsewhere if "loads_libraries" in file.habits else frozenset()
    return [
        name for name in file.libraries if name not in found_anyway and not _OF_THE_DRIVER.fullmatch(name)
    ]


def fault_of(
    file: CompiledFile, package: CompiledPackage, compiled: Compiled, stack: Stack
) -> Finding | None:
    """None if its package may well get round what the loader lacks."""
    if libraries := lacking_libraries(file):
        finding = linking.missing_library(libraries[0], package.name, stack)
        seen = f"is linked to {name_some(libraries)}"
    elif file.version:
        finding = linking.missing_version(file.version, file.of_library, package.name, stack)
        seen = f"needs {file.version}"
    elif file.symbols and not _may_be_bound_otherwise(file):
        finding = _missing_symbol(file, package, compiled, stack)
        seen = f"needs {counted(file.symbol_count, 'symbol')} that no library has, such as {file.symbols[0]}"
    elif file.is_for_numpy_1 and compiled.has_numpy_2:
        finding = builds.for_numpy_1(package.name, stack)
        seen = "was compiled with the headers of NumPy 1"
    else:
        return None
    about = (package.name, *file.libraries, *file.symbols, *filter(None, [file.version]))
    return replace(finding, about=about).with_evidence(f"{file.name} {seen}.")


def _may_be_bound_otherwise(file: CompiledFile) -> bool:
    return "binds_lazily" in file.habits or ("shares_symbols" in file.habits and not file.lacks_torch_symbols)


def _missing_symbol(
    file: CompiledFile, package: CompiledPackage, compiled: Compiled, stack: Stack
) -> Finding:
    finding = linking.missing_symbol(file.symbols[0], package.name, stack)
    own, torchs = file.has_new_abi, compiled.torch_has_new_abi
    if not file.lacks_torch_symbols or own is None or torchs is None:
        return finding
    # The files show both ABIs, which a symbol alone can only suggest.
    if own == torchs:
        return replace(finding, evidence="It has PyTorch's C++ ABI, so it was built for another release.")
    ours, theirs = ("new", "old") if own else ("old", "new")
    return replace(
        finding, evidence=f"It was compiled with the {ours} C++ ABI, and PyTorch with the {theirs} one."
    )


def load_faults(package: CompiledPackage, compiled: Compiled, stack: Stack) -> Iterator[Finding]:
    """One finding for each cause."""
    yield from _unreadable(package, stack)
    seen = set()
    for file in needed(package):
        finding = fault_of(file, package, compiled, stack)
        if finding and finding.id not in seen:
            seen.add(finding.id)
            yield finding


def _unreadable(package: CompiledPackage, stack: Stack) -> Iterator[Finding]:
    who = stack.named(package.name)
    again = (
        f"pip install --force-reinstall --no-deps --no-cache-dir {builds.requirement(package.name, stack)}"
    )
    if files := package.damaged:
        id, summary = "extension-damaged", f"{who} has a module that is damaged, or is for another CPU."
    elif files := package.for_other_pythons:
        id, summary = "extension-built-for-other-python", f"{who} has a module only for another Python."
    else:
        return
    yield Finding(id, "fail", summary, f"It is {files[0]}.", f"Run `{again}`.", about=(package.name,))


def kernel_faults(package: CompiledPackage, stack: Stack) -> Iterator[Finding]:
    """One file that fits is enough, since packages have further modules for certain GPUs."""
    # Code for nothing but single GPUs or families is an addition for those, unless the package insists on it.
    general = [
        file for file in package.kernels if file.use or not all(each.suffix for each in file.architectures)
    ]
    for gpu in dict.fromkeys(stack.gpus):
        sm = gpu.sm
        if sm and general and not any(file.runs_on(sm) for file in package.kernels):
            architectures = sorted({each for file in package.kernels for each in file.architectures})
            finding = builds.lacks_kernels(package.name, map(str, architectures), gpu, stack)
            severity: Severity = "fail" if any(file.use or file.extends_torch for file in general) else "warn"
            yield replace(finding, severity=severity).with_evidence(f"They are in {general[0].name}.")
            return
