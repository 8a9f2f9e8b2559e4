"""A running process as every transport presents it."""

from __future__ import annotations

import contextlib
import os
import queue
import subprocess
import threading
from collections.abc import Callable, Sequence
from typing import Protocol

from gpuboot.hosts.bounded_queue import BoundedQueue
from gpuboot.model.errors import LoginRefused, Unreachable

CHECK_THE_ADDRESS = "Check the address and the port, and that the host is up."
_KEPT_ERROR_BYTES = 4096
REFUSED_BY_PEER = "Session open refused by peer"  # as `ssh` says it, just before it ends
_CHUNKS_AHEAD = 64  # beyond these, a process that writes faster than we read has to wait


class LoginsClosed(LoginRefused):
    """The server took the credentials, and then turned the user away, as PAM does while a system boots."""


class KeyNoLongerAccepted(LoginRefused):
    """The server took this key earlier. Just after a boot, the home folders or the user database may be missing."""

    @classmethod
    def of(cls, who: str) -> KeyNoLongerAccepted:
        return cls(
            f"The key that logged in as {who} earlier is no longer accepted.",
            "Check that the user's home folder and authorized_keys are still there.",
        )


class SessionRefused(Unreachable):
    """The connection stands, and nothing was run."""

    def __init__(self) -> None:
        super().__init__(
            "The SSH server allows no further session on this connection.",
            "Raise MaxSessions in its sshd_config, or end other sessions that share your ControlMaster.",
        )


class ProxyCommandFailed(Unreachable):
    def __init__(self, message: str, complaint: str) -> None:
        super().__init__(message, CHECK_THE_ADDRESS)
        self.complaint = complaint


class HostKeyRefused(LoginRefused):
    """The host's key is unknown, changed or revoked. That is never a reason to try another way."""


class NotForParamiko(LoginRefused):
    """OpenSSH may get in where Paramiko has not. `needs` names what Paramiko lacks, if that is known."""

    def __init__(
        self, message: str, fix: str | None = None, needs: str | None = None, has_tried: bool = False
    ) -> None:
        super().__init__(message, fix)
        self.needs = needs
        self.has_tried = has_tried  # all that it has


class Process:
    """Reads standard output by line or by byte count, with a time limit, and keeps the end of standard error."""

    def __init__(
        self,
        *,
        write: Callable[[bytes], object],
        end_input: Callable[[], object],
        read_output: Callable[[], bytes],
        read_errors: Callable[[], bytes],
        exit_code: Callable[[], int | None],
        close: Callable[[], object],
    ) -> None:
        self._write = write
        self._end_input = end_input
        self._close = close
        self._exit_code = exit_code
        self._chunks: BoundedQueue[bytes] = BoundedQueue(_CHUNKS_AHEAD)
        self._unread = bytearray()
        self._has_written = self._ended = self._closed = False
        self.has_no_more_output = False  # though what it has written may not all have been read
        self._errors = b""
        self._sending = threading.Lock()
        self._error_reader = threading.Thread(target=self._keep_errors, args=(read_errors,), daemon=True)
        self._error_reader.start()
        threading.Thread(target=self._keep_output, args=(read_output,), daemon=True).start()

    def _keep_output(self, read: Callable[[], bytes]) -> None:
        with contextlib.suppress(Exception):  # a read also writes, to make room, and can fail in many ways
            while chunk := read():
                self._has_written = True
                if not self._closed:
                    self._chunks.put(chunk)
        self.has_no_more_output = True
        self._chunks.put(b"")

    def _keep_errors(self, read: Callable[[], bytes]) -> None:
        with contextlib.suppress(Exception):
            while chunk := read():
                self._errors = (self._errors + chunk)[-_KEPT_ERROR_BYTES:]

    def send(self, data: bytes) -> None:
        """Writing to a process that has ended is not an error here: its output says why it ended."""
        with self._sending, contextlib.suppress(OSError, EOFError, ValueError):
            self._write(data)

    def end_input(self) -> None:
        with contextlib.suppress(OSError, EOFError):
            self._end_input()

    def line(self, timeout: float) -> bytes | None:
        """The next line, or None at the end of the output. Raises TimeoutError."""
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            if not self._read_more(timeout):
                return self._take(searched) or None
        return self._take(end + 1)[:-1]

    def exactly(self, count: int, timeout: float) -> bytes | None:
        """The next `count` bytes, or None if the output ends first. Raises TimeoutError."""
        while len(self._unread) < count:
            if not self._read_more(timeout):
                return None
        return self._take(count)

    def _read_more(self, timeout: float) -> bool:
        if not self._ended:
            try:
                chunk = self._chunks.get(timeout=timeout)
            except queue.Empty:
                raise TimeoutError from None
            self._unread += chunk
            self._ended = not chunk
        return not self._ended

    def _take(self, count: int) -> bytes:
        taken = bytes(self._unread[:count])
        del self._unread[:count]
        return taken

    def exit_code(self) -> int | None:
        """None when the connection ended before the process did. Raises SessionRefused if it never began."""
        code = self._exit_code()
        if code is None and not self._has_written and REFUSED_BY_PEER in self.errors():
            raise SessionRefused
        return code

    def errors(self) -> str:
        self._error_reader.join(1)
        return self._errors.decode(errors="replace").strip()

    def close(self) -> None:
        self._closed = True
        with contextlib.suppress(queue.Empty):
            while self._chunks.is_full():  # or its reader would wait forever
                self._chunks.get(block=False)
                self._chunks.get(block=False)
        with contextlib.suppress(OSError, EOFError):
            self._close()


def of_child(child: subprocess.Popen[bytes], lost: int | None = None) -> Process:
    """`lost` is for a child that only carries a connection: the exit code by which it tells that this has ended."""
    stdin, stdout, stderr = child.stdin, child.stdout, child.stderr
    assert stdin and stdout and stderr

    def write(data: bytes) -> None:
        stdin.write(data)
        stdin.flush()

    def exit_code() -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(2)
        code = child.returncode
        return None if lost and code is not None and (code == lost or code < 0) else code

    def close() -> None:
        if lost:
            child.terminate()  # which also frees a thread that is stuck writing to it
        try:
            stdin.close()  # which ends an agent, even one under sudo that a signal could not reach
        finally:
            exit_code()

    return Process(
        write=write,
        end_input=stdin.close,
        read_output=lambda: os.read(stdout.fileno(), 1 << 16),
        read_errors=lambda: os.read(stderr.fileno(), 1 << 16),
        exit_code=exit_code,
        close=close,
    )


class Output:
    """Receives a program's output, and keeps it."""

    def __init__(self) -> None:
        self._streams = {1: bytearray(), 2: bytearray()}

    def __call__(self, data: bytes, stream: int) -> None:
        self._streams[stream] += data

    @property
    def out(self) -> str:
        return self._streams[1].decode(errors="replace")

    @property
    def err(self) -> str:
        return self._streams[2].decode(errors="replace")


class Transport(Protocol):
    is_local: bool

    def connect(self) -> None:
        """Connect or reconnect. No other method opens a connection."""

    def start(self, argv: Sequence[str]) -> Process: ...

    def close(self) -> None: ...
