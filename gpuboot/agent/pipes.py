"""Joins a program's three standard streams to functions. The controller uses it too."""

from __future__ import annotations

import contextlib
import os
import subprocess
import threading
from typing import IO, Callable, Iterable, Iterator

from . import gzipping

Receive = Callable[[bytes, int], object]  # some output, and its stream: 1 or 2


def pump(process: subprocess.Popen[bytes], send: Iterable[bytes], receive: Receive, gzip: bool) -> int:
    """Returns the exit code. If `send` raises, the program is killed before it sees its input end."""
    stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
    assert stdin and stdout and stderr
    faults: list[Exception] = []

    def feed() -> None:
        try:
            for data in send:
                try:
                    stdin.write(data)
                    stdin.flush()
                except OSError:  # it has stopped reading, and its output says why
                    break
        except Exception as error:
            faults.append(error)
            process.kill()
        with contextlib.suppress(OSError):
            stdin.close()

    def pass_on_errors() -> None:
        for data in _as_it_comes(stderr):
            receive(data, 2)

    threading.Thread(target=feed, daemon=True).start()
    errors = threading.Thread(target=pass_on_errors, daemon=True)
    errors.start()
    blocks = iter(lambda: stdout.read(gzipping.BLOCK_BYTES), b"")
    for data in gzipping.compressed(blocks) if gzip else _as_it_comes(stdout):
        receive(data, 1)
    errors.join()
    if faults:
        raise faults[0]
    return process.wait()


def _as_it_comes(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: os.read(stream.fileno(), 1 << 16), b"")
