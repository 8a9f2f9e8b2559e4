#!/opt/venv/bin/python -I
"""An exact matmul on every GPU, through the driver alone. --health only lists them, and takes no GPU memory."""

import random
import sys
from array import array
from ctypes import CDLL, addressof, byref, c_int, c_size_t, c_void_p, create_string_buffer
from typing import Any

N = 128
PTX = b"""@PTX@"""


def cuda(function: str, *arguments: Any) -> None:
    if code := getattr(CDLL("libcuda.so.1"), function)(*arguments):
        raise OSError(f"{function} returned CUDA error {code}")


def get(kind: Any, function: str, *arguments: Any) -> Any:
    cuda(function, byref(value := kind()), *arguments)
    return value


def is_correct(gpu: int) -> bool:
    cuda("cuCtxSetCurrent", get(c_void_p, "cuDevicePrimaryCtxRetain", get(c_int, "cuDeviceGet", gpu)))
    kernel = get(c_void_p, "cuModuleGetFunction", get(c_void_p, "cuModuleLoadData", PTX), b"matmul")
    a, b, noise = (array("f", random.choices(range(-8, 9), k=N * N)) for _ in range(3))
    size, result = c_size_t(4 * N * N), create_string_buffer(4 * N * N)
    values = [*(get(c_void_p, "cuMemAlloc_v2", size) for _ in range(3)), c_int(N)]
    for at, matrix in enumerate((a, b, noise)):
        cuda("cuMemcpyHtoD_v2", values[at], matrix.tobytes(), size)
    parameters = (c_void_p * 4)(*map(addressof, values))
    cuda("cuLaunchKernel", kernel, N // 16, N // 16, 1, 16, 16, 1, 0, None, parameters, None)
    cuda("cuMemcpyDtoH_v2", result, values[2], size)
    exact = [sum(map(float.__mul__, a[i * N :][:N], b[j::N])) for i in range(N) for j in range(N)]
    return list(array("f", result.raw)) == exact


try:
    cuda("cuInit", 0)
    gpus = range(get(c_int, "cuDeviceGetCount").value)
    wrong = [] if "--health" in sys.argv else [gpu for gpu in gpus if not is_correct(gpu)]
except OSError as error:
    sys.exit(f"{error}. Was the container given the GPUs?")
if wrong or not gpus:
    sys.exit(f"The matmul is wrong on GPU {', '.join(map(str, wrong))}." if wrong else "There is no GPU.")
print(f"{len(gpus)} GPU(s)", "listed." if "--health" in sys.argv else "computed correctly.")
