"""Joins a program's three standard streams to functions. The controller uses it too."""

from __future__ import annotations

import contextlib
import os
import select
import subprocess
import threading
from typing import IO, Callable, Iterable, Iterator

from . import gzipping

Receive = Callable[[bytes, int], object]  # some output, and its stream: 1 or 2
LARGEST_FRAME = 1 << 17  # a larger piece of an agent's input arrives in parts
_READS_AFTER_EXIT = 16  # enough to empty the largest pipe


def pump(
    process: subprocess.Popen[bytes],
    send: Iterable[bytes],
    receive: Receive,
    gzip: bool,
    until_exit: bool = False,
) -> int:
    """Returns the exit code. If `send` raises, the program is killed before it sees its input end.

    With `until_exit`, what the program leaves in the background is not waited for.
    """
    stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
    assert stdin and stdout and stderr
    faults: list[Exception] = []

    watched = process if until_exit else None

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
        for data in as_it_comes(stderr, watched):
            receive(data, 2)

    threading.Thread(target=feed, daemon=True).start()
    errors = threading.Thread(target=pass_on_errors, daemon=True)
    errors.start()
    if gzip:
        output = gzipping.compressed(iter(lambda: stdout.read(gzipping.BLOCK_BYTES), b""))
    else:
        output = as_it_comes(stdout, watched)
    for data in output:
        receive(data, 1)
    errors.join()
    if faults:
        raise faults[0]
    return process.wait()


def as_it_comes(stream: IO[bytes], watched: subprocess.Popen[bytes] | None) -> Iterator[bytes]:
    reads_left = _READS_AFTER_EXIT
    while reads_left:
        has_exited = watched is not None and watched.poll() is not None
        if watched is None or select.select([stream], [], [], 0.2)[0]:
            data = os.read(stream.fileno(), 1 << 16)
            if not data:
                return
            yield data
            if has_exited:
                reads_left -= 1
        elif has_exited:
            return
