"""`run`: a command in the host's environment."""

from __future__ import annotations

import contextlib
import os
import posixpath
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gpuboot.agent.shared import disks
from gpuboot.agent.shared.launch import Request
from gpuboot.agent.shared.pipes import Receive
from gpuboot.agent.shared.tracing import describe_exit
from gpuboot.hosts import console
from gpuboot.hosts.host import FOREVER, Host, command_for
from gpuboot.hosts.transport.process import SessionRefused
from gpuboot.model.calls import agent, call
from gpuboot.model.errors import ConnectionLost, GpubootError
from gpuboot.model.log import Stopwatch, get_logger
from gpuboot.model.operator import Operator
from gpuboot.runner.output import show

log = get_logger(__name__)
_BROKEN_PIPE = 141  # as for a program that SIGPIPE ends
_NOT_STARTED = (126, 127)  # the shell's codes
_LAST_ERRORS_BYTES = 4096


class Launch(NamedTuple):
    """A user's command, and what it is started with."""

    argv: Sequence[str]
    environment: str | None
    folder: str | None
    variables: Mapping[str, str] = {}
    user_variables: Mapping[str, str] = {}
    gpu_count: int | None = None
    node: str | None = None  # marks its processes, if it is one node of a job

    def on(self, host: Host) -> Request:
        return Request(
            argv=list(self.argv),
            environment=self.environment,
            folder=folder_on(host, self.folder),
            variables=dict(self.variables),
            user_variables=dict(self.user_variables),
            gpu_count=self.gpu_count,
            node=self.node,
        )


def folder_on(host: Host, folder: str | None) -> str | None:
    return os.path.abspath(folder or ".") if host.transport.is_local else folder


def run_command(
    host: Host,
    launch: Launch,
    receive: Receive,
    send: Iterable[bytes] = (),
    progress: Callable[[str], None] | None = None,
) -> int:
    """Returns the command's exit code. `progress` receives its process group."""
    request = call(agent.work.workspace.run, request=launch.on(host), terminal_size=None)
    last_errors = b""

    def pass_on(data: bytes, stream: int) -> None:
        nonlocal last_errors
        if stream == 2:
            last_errors = (last_errors + data[-_LAST_ERRORS_BYTES:])[-_LAST_ERRORS_BYTES:]
        receive(data, stream)

    elapsed = Stopwatch()
    code = host.call(request, limit=FOREVER, progress=progress, send=send, receive=pass_on)
    # The arguments are not logged, since they may hold a token.
    log.debug("%s: ran the user's command: %s after %s", host.name, describe_exit(code), elapsed)
    errors = last_errors.decode(errors="replace")
    if code in _NOT_STARTED or (code and disks.has_signs(errors)):
        _name_obstacle(host, launch, code, errors)
    return code


def _name_obstacle(
    host: Host, launch: Launch, code: int | None, output: str, log_path: str | None = None
) -> None:
    """Says so if a full, read-only or noexec disk is in the command's way."""
    request = call(
        agent.sections.system.obstacle,
        environment=launch.environment,
        folder=folder_on(host, launch.folder),
        program=launch.argv[0] if code in _NOT_STARTED else None,
        output=output if code else "",
        log=log_path,
    )
    with contextlib.suppress(GpubootError):  # the command's own result matters more
        if cause := host.call(request, limit=30):
            host.tell(cause)


@contextlib.contextmanager
def on_first_ctrl_c(act: Callable[[], None], has_started: Callable[[], bool]) -> Iterator[None]:
    """A second Ctrl-C raises KeyboardInterrupt as usual, and so does one before the command has started."""

    def interrupted(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if not has_started():
            raise KeyboardInterrupt
        act()

    old_handler = signal.signal(signal.SIGINT, interrupted)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, old_handler)


def attached(host: Host, launch: Launch, operator: Operator, has_terminal: bool) -> int:
    """The command gets this process's input and output."""
    try:
        code = _on_a_terminal(host, launch) if has_terminal else _on_pipes(host, launch)
    except BrokenPipeError:
        return _BROKEN_PIPE
    except ConnectionLost as lost:
        raise ConnectionLost(
            f"{lost.message} That ends the command.",
            "Pass --detach to keep it running without the connection.",
        ) from None
    if code == 127 and launch.argv and " " in launch.argv[0]:
        operator.say(
            "Pass each word of the command as its own argument. For a shell line, use: -- sh -c 'LINE'"
        )
    return code


def _on_pipes(host: Host, launch: Launch) -> int:
    """The first Ctrl-C goes to the command, which may want to save its work. The second ends it."""
    groups: list[int] = []

    def pass_on() -> None:
        try:
            host.call(call(agent.work.workspace.interrupt, group=groups[0]), limit=30)
        except SessionRefused as error:
            host.tell(f"Ctrl-C did not reach the command, and a second one kills it. {error}")
        except GpubootError:
            pass  # the command has ended, or its own call reports the lost connection

    with on_first_ctrl_c(threading.Thread(target=pass_on, daemon=True).start, lambda: bool(groups)):
        return run_command(host, launch, show, _standard_input(), lambda pid: groups.append(int(pid)))


def _on_a_terminal(host: Host, launch: Launch) -> int:
    launch = launch._replace(variables={**launch.variables, **console.variables()})
    request = call(agent.work.workspace.run, request=launch.on(host), terminal_size=console.size())
    with console.Console() as ours:
        code = host.call(
            request, limit=FOREVER, progress=lambda _: ours.hand_over(), send=ours.frames(), receive=show
        )
    log.debug("%s: ran the user's command on a terminal: %s", host.name, describe_exit(code))
    if code in _NOT_STARTED and launch.argv:
        _name_obstacle(host, launch, code, "")
    return code


def _standard_input() -> Iterator[bytes]:
    with contextlib.suppress(OSError):
        while sys.stdin and (data := os.read(0, 1 << 16)):
            yield data


class Detached(NamedTuple):
    code: int  # 0 while it runs
    lines: list[str]  # for the user
    log: str
    group: int | None  # None if it has ended


def detached(host: Host, launch: Launch, job: str) -> Detached:
    """`job` becomes its id."""
    started = host.call(call(agent.work.workspace.detach, request=launch.on(host), job=job), limit=120)
    log_path = started["log"]
    _name_obstacle(host, launch, started["code"], started["output"], log_path)
    if started["code"] is not None:
        lines = [*started["output"].splitlines(), f"The command has already ended. The log is {log_path}"]
        return Detached(started["code"], lines, log_path, None)
    jobs = command_for("jobs", host)
    if not started["is_recorded"]:
        job = posixpath.basename(log_path)
    lines = [
        f"Started on {host.name}, as process group {started['pid']}. The log is {log_path}",
        f"  Follow it:  {jobs} --follow {job}",
        f"  Stop it:    {jobs} --stop {job}",
    ]
    return Detached(0, lines, log_path, started["pid"])
