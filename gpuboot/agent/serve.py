"""Runs one call, answers on standard output, and ends with the connection.

After the request, the caller sends empty lines as heartbeats. Once asked for input it also sends
frames: a line with a length, then that many bytes. A length of 0 ends the input.
"""

from __future__ import annotations

import importlib
import json
import os
import queue
import sys
import threading
import time
from typing import Any, Iterator, NoReturn

from . import bundle, shell
from .shared import disks
from .shared.secrets import scrub

HEARTBEAT_SECONDS = 5
_output_lock = threading.Lock()
_frames: queue.Queue[bytes] = queue.Queue(32)
_heard = time.monotonic()


def emit(payload: bytes = b"", **message: Any) -> None:
    # The leading newline ends whatever a shell profile printed without one.
    data = memoryview(b"\n" + bundle.MARK + json.dumps(message).encode() + b"\n" + payload)
    with _output_lock:
        try:
            while data:
                data = data[os.write(1, data) :]
        except OSError:
            _leave()


def send(data: bytes, stream: int = 1) -> None:
    emit(data, stream=stream, length=len(data))


def received() -> Iterator[bytes]:
    """What the caller sends along with this call."""
    emit(wants_input=True)
    return iter(_frames.get, b"")


def call(name: str, args: dict[str, Any]) -> Any:
    module, function = name.rsplit(".", 1)
    return getattr(importlib.import_module(f".{module}", __package__), function)(**args)


def describe(error: Exception) -> str:
    if isinstance(error, shell.Failure):
        return scrub(str(error))
    if isinstance(error, OSError) and (cause := disks.explain(error)):
        return scrub(cause)
    text = f"{type(error).__name__}: {error}"
    if isinstance(error, ImportError) and (cause := disks.in_output(text)):
        text += f"\n{cause}"
    return scrub(text)


def serve() -> NoReturn:
    global _heard
    request = json.loads(sys.stdin.buffer.readline())
    _heard = time.monotonic()  # an agent that was started ahead may have waited long for this
    shell.login_umask = os.umask(0o022)
    if request["trace"]:
        shell.trace = lambda text: emit(log=text)
    if request["attached"]:
        shell.tell = lambda text: emit(notice=scrub(text))
        threading.Thread(target=_listen, daemon=True).start()
        if request["patience"]:
            threading.Thread(target=_watch_caller, args=(request["patience"],), daemon=True).start()
    try:
        answer = {"result": _result_of(request["call"], request["args"])}
    except Exception as error:
        answer = {"error": describe(error)}
    except KeyboardInterrupt:
        _leave()
    if request["attached"]:
        emit(**answer)
    _leave()


def _result_of(name: str, args: dict[str, Any]) -> Any:
    if bundle.RELAY_ARGUMENT not in args:
        return call(name, args)
    from .relay import port

    with port.opened(**args.pop(bundle.RELAY_ARGUMENT)):
        return call(name, args)


def _listen() -> None:
    global _heard
    # Not sys.stdin: a forked child closes that, and would wait for the lock that this thread holds.
    with open(0, "rb", closefd=False) as caller:
        for line in caller:
            _heard = time.monotonic()
            if line.strip():
                frame = caller.read(int(line))
                if len(frame) < int(line):
                    break
                _frames.put(frame)
    _leave()


def _watch_caller(patience: float) -> None:
    global _heard
    spoke = time.monotonic()
    while time.monotonic() - _heard < patience:
        time.sleep(min(patience, 1))
        if _frames.full():  # the caller is waiting for us, and cannot be heard
            _heard = time.monotonic()
        if time.monotonic() - spoke >= HEARTBEAT_SECONDS:
            emit(alive=True)
            spoke = time.monotonic()
    _leave()


def _leave() -> NoReturn:
    shell.kill_children()
    for tidy in shell.at_exit:
        tidy()
    os._exit(0)  # a normal exit would wait for threads that are stuck in the driver
