"""The matmul in PyTorch. This module runs under the environment's own Python."""

from __future__ import annotations

import ctypes
import importlib
import importlib.metadata
import re
from typing import Any

from .matrices import SIZE, Problem

_STRAYS = {"benchmarks", "docs", "examples", "setup", "test", "tests"}


def matmul(device: str, imports: list[str], compiled: bool) -> dict[str, Any]:
    import torch

    def tensor(data: bytes) -> Any:
        return torch.frombuffer(bytearray(data), dtype=torch.float32).reshape(SIZE, SIZE).to(device)

    def judge(result: Any) -> dict[str, Any]:
        on_host = result.cpu().contiguous()
        return problem.judge(ctypes.string_at(on_host.data_ptr(), 4 * on_host.numel()))

    problem = Problem()
    a, b = tensor(problem.a), tensor(problem.b)
    # torch.cuda.get_arch_list() is empty where there is no GPU.
    kernels = getattr(torch._C, "_cuda_getArchFlags", str)() or ""
    answer = {"torch": str(torch.__version__), "kernels": kernels, **judge(a @ b)}
    for name in imports:
        try:
            for module in _modules_of(name):
                importlib.import_module(module)
        except Exception as error:
            answer.setdefault("import_errors", {})[name] = f"{type(error).__name__}: {error}"[:600]
    if compiled:
        try:
            # The matmul alone would go to cuBLAS; the rest makes Triton build a kernel.
            answer["compiled"] = judge(torch.compile(lambda x, y: ((x @ y) * 2 + 2) * 0.5 - 1)(a, b))
        except Exception as error:
            answer["compiled"] = {"error": f"{type(error).__name__}: {error}"[:600]}
    return answer


def _modules_of(package: str) -> list[str]:
    """What a user would import: scikit-learn is `sklearn`. Nothing for a package of programs or data."""
    paths = [str(path) for path in importlib.metadata.files(package) or ()]
    found = (re.fullmatch(r"([A-Za-z]\w*)(?:/__init__\.py|\.py|\.[\w-]+\.so)", path) for path in paths)
    modules = sorted({each[1] for each in found if each} - _STRAYS)
    namesakes = [module for module in modules if module.lower() == package.replace("-", "_")]
    return namesakes or modules
