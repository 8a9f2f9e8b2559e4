"""The matmul in TensorFlow. This module runs under the environment's own Python."""

from __future__ import annotations

import os
from typing import Any

from .imports import import_errors
from .matrices import SIZE, Problem


def matmul(device: str, imports: list[str], compiled: bool) -> dict[str, Any]:
    os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"  # or it takes all of the GPU's memory
    import tensorflow as tf

    tf.config.set_soft_device_placement(False)  # or it falls back on the CPU without a word
    problem = Problem()
    a, b = (tf.reshape(tf.io.decode_raw(data, tf.float32), (SIZE, SIZE)) for data in (problem.a, problem.b))
    with tf.device("/CPU:0" if device == "cpu" else "/GPU:0"):
        product = tf.matmul(a, b)
    return {**problem.judge(product.numpy().tobytes()), "import_errors": import_errors(imports)}
