"""The versions of what a program runs on, as far as a host or a pasted text shows them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from gpuboot.model.compat.drivers import DriverVersion
from gpuboot.model.compat.gpus import Gpu

Cuda = tuple[int, int]


@dataclass(frozen=True)
class Stack:
    torch: str | None = None  # its release, such as 2.6.0
    cuda: Cuda | None = None  # that PyTorch was built with
    is_cpu_build: bool = False
    python: str | None = None  # such as 3.12
    driver: DriverVersion | None = None
    gpus: tuple[Gpu, ...] = ()
    nvcc: Cuda | None = None
    glibc: str | None = None
    arch: str = "x86_64"
    packages: Mapping[str, str] = field(default_factory=dict)  # versions, by canonical name
    from_an_index: frozenset[str] = frozenset()  # packages that a host shows to be installed by their names
    is_conda: bool = False

    @property
    def variant(self) -> str | None:
        if self.is_cpu_build:
            return "cpu"
        return f"cu{self.cuda[0]}{self.cuda[1]}" if self.cuda else None

    @property
    def pytorch(self) -> str:
        """For a sentence."""
        if not self.torch:
            return "the installed PyTorch"
        return f"PyTorch {self.torch}+{self.variant}" if self.variant else f"PyTorch {self.torch}"

    def named(self, package: str | None) -> str:
        """For a sentence: with its version, if that is known."""
        if not package:
            return "A package"
        return f"{package} {self.packages[package]}" if package in self.packages else package


def dotted(cuda: Cuda) -> str:
    return f"{cuda[0]}.{cuda[1]}"
