"""The PyTorch builds that exist, and whether one runs on a given target."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from packaging.version import Version

from gpuboot.model.compat.drivers import CUDA_FLOORS, DriverVersion
from gpuboot.model.compat.gpus import JETSON_SMS, Gpu
from gpuboot.model.compat.table import read_table

ARCHES = ("x86_64", "aarch64")


def cuda_of(variant: str | None) -> tuple[int, int] | None:
    """(12, 8) for cu128."""
    digits = (variant or "").removeprefix("cu")
    return divmod(int(digits), 10) if digits.isdigit() else None


def kernels_cover(kernels: Iterable[int], sm: int) -> bool:
    """Code for X.y runs on X.z when z >= y."""
    return any(kernel // 10 == sm // 10 and kernel <= sm for kernel in kernels)


@dataclass(frozen=True)
class Target:
    """A host, as far as the choice of a wheel goes. No GPUs means a run on the CPU."""

    gpus: tuple[Gpu, ...]
    driver: DriverVersion | None
    python: str  # "3.12", or "3.14t" when free-threaded
    arch: str = "x86_64"
    glibc: str | None = None


@dataclass(frozen=True)
class Build:
    version: Version
    variant: str  # "cu126" or "cpu"
    arch: str
    kernels: tuple[int, ...]
    glibc: str
    pythons: tuple[str, ...]
    on_pypi: bool
    side: bool  # an extra build, which is chosen only when the user names its variant
    # None for a release newer than the tables, whose companions the installer resolves.
    torchvision: str | None
    torchaudio: str | None
    pythons_without_torchvision: tuple[str, ...] = ()
    without: tuple[str, ...] = ()  # companions that are not installed with it

    @property
    def cuda(self) -> tuple[int, int] | None:
        return cuda_of(self.variant)

    def __str__(self) -> str:
        return f"{self.version}+{self.variant}"

    @property
    def family(self) -> dict[str, str | None]:
        return {"torch": str(self.version), "torchvision": self.torchvision, "torchaudio": self.torchaudio}

    def has_kernels_for(self, sm: int) -> bool:
        """Jetsons need their own code, except Orin from CUDA 13.2."""
        if sm in JETSON_SMS and not (sm == 87 and (self.cuda or (0, 0)) >= (13, 2)):
            return sm in self.kernels
        return kernels_cover(self.kernels, sm)

    def objections(self, target: Target) -> list[str]:
        """Why this build cannot run there. Empty when it can."""
        found = [
            f"has no kernels for {gpu}"
            for gpu in dict.fromkeys(target.gpus)
            # A GPU that the tables lack is tried with any CUDA build.
            if not self.cuda or (gpu.sm and gpu.generation and not self.has_kernels_for(gpu.sm))
        ]
        floor = CUDA_FLOORS.get(self.cuda[0]) if self.cuda and target.gpus else None
        if floor and target.driver and not target.driver.at_least(floor):
            found.append(f"needs driver {floor} or later")
        if target.python not in self.pythons:
            found.append(f"has no wheel for Python {target.python}")
        if target.glibc and Version(target.glibc) < Version(self.glibc):
            found.append(f"needs glibc {self.glibc}")
        return found

    def concerns(self, target: Target) -> list[str]:
        """What may not work although the build runs. These lower its rank and never rule it out."""
        found = []
        for gpu in dict.fromkeys(target.gpus):
            if gpu.generation and self.cuda and self.cuda < gpu.generation.full_support_from:
                found.append(f"has a CUDA too old to compile kernels at run time for {gpu}")
            if gpu.sm == 37 and self.version >= Version("2.4"):
                found.append(f"has a cuDNN that lacks {gpu}")
        if target.python in self.pythons_without_torchvision:
            found.append(f"has no torchvision for Python {target.python}")
        return found


@cache
def all_builds() -> tuple[Build, ...]:
    """Every known build, the CPU builds included."""
    cuda_rows = read_table("torch_builds")
    builds = []
    for release in read_table("torch_releases"):
        version = Version(release["torch"])
        for arch in ARCHES:
            absent = release["not_on_aarch64"].split() if arch == "aarch64" else []
            cpu_glibc = "2.28" if version >= Version("2.6") else "2.17"
            rows = [
                row
                for row in cuda_rows
                if row["arch"] == arch and release["torch"] in row["releases"].split()
            ]
            rows.append({"variant": "cpu", "kernels": "", "kind": "", "glibc": cpu_glibc})
            builds += [
                Build(
                    version=version,
                    variant=row["variant"],
                    arch=arch,
                    kernels=tuple(map(int, row["kernels"].split())),
                    glibc=row["glibc"],
                    pythons=tuple(python for python in release["pythons"].split() if python not in absent),
                    on_pypi=row["variant"] == release[f"pypi_{arch}"],
                    side=row["kind"] == "side",
                    torchvision=release["torchvision"],
                    torchaudio=release["torchaudio"],
                    pythons_without_torchvision=tuple(release["no_torchvision"].split()),
                    without=_unpublished(row["variant"], release["torchaudio"]),
                )
                for row in rows
            ]
    return tuple(builds)


def _unpublished(variant: str, torchaudio: str) -> tuple[str, ...]:
    """torchaudio 2.11.0 is older than CUDA 13.2, and that build of it reached only PyTorch's test index."""
    return ("torchaudio",) if (variant, torchaudio) == ("cu132", "2.11.0") else ()


@cache
def newest_release() -> Version:
    return max(build.version for build in all_builds())


def find_build(version: Version, variant: str, arch: str) -> Build | None:
    wanted = (version, variant, arch)
    return next(
        (build for build in all_builds() if (build.version, build.variant, build.arch) == wanted), None
    )
