"""What goes to the agent during one call, and why a call ended without a result."""

from __future__ import annotations

import shlex
import threading
from collections.abc import Iterable

from gpuboot.agent.shared.pipes import LARGEST_FRAME
from gpuboot.agent.shared.tracing import describe_exit
from gpuboot.hosts import start
from gpuboot.hosts.transport.process import Process
from gpuboot.model.errors import ConnectionLost, NoVerdict
from gpuboot.model.log import get_logger
from gpuboot.model.wording import last_line

log = get_logger(__name__)
HEARTBEAT_SECONDS = 5
# Each side gives up on the other after this much silence: TCP alone can take hours to notice.
SILENCE_SECONDS = 45


class AgentError(NoVerdict):
    """The agent could not start, or a call to it failed."""

    finding_id = "agent-failed"


class NoPython(AgentError):
    finding_id = "no-python"


class Exchange:
    """Our side of one call: the request, then heartbeats, and the input if the agent asks for it."""

    def __init__(self, process: Process, password: bytes, request: bytes) -> None:
        self.process = process
        self.started = threading.Event()
        self._done = threading.Event()
        self._upload_error: Exception | None = None
        threading.Thread(target=self._keep_alive, args=(password, request), daemon=True).start()

    def _keep_alive(self, password: bytes, request: bytes) -> None:
        if password:
            # sudo-rs reads ahead, and would swallow whatever came right behind the password.
            self.process.send(password)
            self.started.wait(SILENCE_SECONDS)
        self.process.send(request)
        while not self._done.wait(HEARTBEAT_SECONDS):
            self.process.send(b"\n")

    def upload(self, chunks: Iterable[bytes]) -> None:
        def send_frames() -> None:
            try:
                for chunk in chunks:
                    for offset in range(0, len(chunk), LARGEST_FRAME):
                        frame = chunk[offset : offset + LARGEST_FRAME]
                        self.process.send(b"%d\n%b" % (len(frame), frame))
                    if self._done.is_set():
                        return
            except Exception as error:
                self._upload_error = error
                self.process.end_input()
            else:
                self.process.send(b"0\n")

        threading.Thread(target=send_frames, daemon=True).start()

    def why_no_result(self, host_name: str, noise: str) -> Exception:
        """The error for an agent that ended without a result. `noise` is the last line that was not the agent's."""
        process = self.process
        if self._upload_error:
            return self._upload_error
        code = process.exit_code()
        log.debug("%s: the agent ended without a result: %s", host_name, describe_exit(code))
        if code is None:
            return ConnectionLost("The connection was lost.")
        if code == start.UNSAFE_PYTHON:
            path = last_line(process.errors())
            return AgentError(
                f"gpuboot does not run the host's Python as root, because a group or another user can write {path}.",
                f"Run this there: chown root {shlex.quote(path)} && chmod go-w {shlex.quote(path)}",
            )
        if code == start.NO_PYTHON:
            return NoPython("The host has no system Python.", "Install it there: apt-get install python3")
        reason = last_line(process.errors()) or noise or f"exit status {code}"
        return AgentError(
            f"The host did not run gpuboot's agent: {reason}",
            "gpuboot needs a login that can run commands without a terminal, and Python 3.8 or later.",
        )

    def close(self) -> None:
        self._done.set()
        self.process.close()
