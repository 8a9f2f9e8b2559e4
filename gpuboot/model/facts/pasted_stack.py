"""The versions that a text names: in the report of `collect_env`, in a list of packages, or in a traceback's paths."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable

from packaging.utils import canonicalize_name

from gpuboot.model.compat import gpus
from gpuboot.model.compat.builds import cuda_of
from gpuboot.model.compat.drivers import DriverVersion
from gpuboot.model.compat.gpus import Gpu
from gpuboot.model.errors import UsageError
from gpuboot.model.stack import Cuda, Stack

_RELEASE = r"(\d{1,2}\.\d{1,2}\.\d{1,2})"
# vLLM's report has the same labels as PyTorch's, with spaces before each colon.
_COLON = r" {0,40}: {1,8}"
_TORCH = re.compile(
    rf"\b(?:[Pp]y)?[Tt]orch(?: version)?(?:==?|-|:? {{1,40}}v?){_RELEASE}(?:\+(cu\d{{2,3}}|cpu))?"
)
_REPORTED_TORCH = re.compile(rf"PyTorch version{_COLON}{_RELEASE}(?:\+(cu\d{{2,3}}|cpu))?")
_CUDA = re.compile(rf"CUDA used to build PyTorch{_COLON}(?:(\d{{1,2}})\.(\d)|None|Could not collect)")
_ROCM = re.compile(rf"ROCM used to build PyTorch{_COLON}\d")
_NVCC = re.compile(rf"(?:CUDA runtime version{_COLON}|Cuda compilation tools, release )(\d{{1,2}})\.(\d)")
_DRIVER = re.compile(rf"(?:Nvidia driver version|Driver Version){_COLON}(\d{{3}}\.\d{{1,3}}(?:\.\d{{1,3}})?)")
_PYTHON = re.compile(rf"(?:Python version{_COLON}|/python)(3\.\d{{1,2}})\b")
_GLIBC = re.compile(rf"Libc version{_COLON}glibc-(2\.\d{{1,2}})")
_PACKAGE = re.compile(r"\[pip3?\] ([\w.-]{1,60})==([\w.+]{1,40})")
_NUMPY = re.compile(r"cannot be run in\s{1,80}NumPy (\d[\d.]{1,8}\d)")
_GPU = re.compile(r"GPU \d{1,2}: ((?:NVIDIA|Tesla|GeForce|Quadro) [\w -]{1,50})")
_GPU_IN_A_SENTENCE = re.compile(r"\b([RG]TX ?[A ]?\d{3,4}|[AHVPB][128]00|L40S|Tesla [TKMP]\d{1,2})\b")
_CONDA = re.compile(r"conda\d?/(?:envs|lib)/|(?:miniforge|mambaforge|mamba)\d?/")
_MOST_NAMES = 8


def read_stack(text: str) -> Stack:
    torch = _REPORTED_TORCH.search(text) or _TORCH.search(text)
    variant = torch[2] if torch else None
    built_with = _CUDA.search(text)
    packages: dict[str, str] = {canonicalize_name(name): version for name, version in _PACKAGE.findall(text)}
    if numpy := _NUMPY.search(text):
        packages["numpy"] = numpy[1]
    driver, python, glibc = (pattern.search(text) for pattern in (_DRIVER, _PYTHON, _GLIBC))
    return Stack(
        torch=torch[1] if torch else None,
        cuda=_cuda(built_with) or cuda_of(variant),
        is_cpu_build=variant == "cpu"
        or bool(built_with and "None" in built_with[0] and not _ROCM.search(text)),
        python=python[1] if python else None,
        driver=DriverVersion(driver[1]) if driver else None,
        gpus=gpus_named(_GPU.findall(text) or _GPU_IN_A_SENTENCE.findall(text)),
        nvcc=_cuda(_NVCC.search(text)),
        glibc=glibc[1] if glibc else None,
        arch="aarch64" if "aarch64" in text and "x86_64" not in text else "x86_64",
        packages=packages,
        is_conda=bool(_CONDA.search(text)),
    )


def gpus_named(names: Iterable[str]) -> tuple[Gpu, ...]:
    found = []
    for name in list(dict.fromkeys(map(str.strip, names)))[:_MOST_NAMES]:
        with contextlib.suppress(UsageError):  # one that the tables lack decides nothing
            found.append(Gpu(name, gpus.by_name(name).sm))
    return tuple(found)


def _cuda(found: re.Match[str] | None) -> Cuda | None:
    return (int(found[1]), int(found[2])) if found and found[1] else None
