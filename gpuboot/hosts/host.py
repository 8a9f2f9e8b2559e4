"""One host: calls the agent there, as the login user or as root."""

from __future__ import annotations

import contextlib
import logging
import re
import shlex
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import partial
from typing import Any, TypeVar

from gpuboot.agent import bundle
from gpuboot.agent.shared.pipes import LARGEST_FRAME, Receive
from gpuboot.agent.shared.tracing import command_line, describe_exit
from gpuboot.hosts import start
from gpuboot.hosts.transport.local import run_here
from gpuboot.hosts.transport.process import (
    KeyNoLongerAccepted,
    LoginsClosed,
    Process,
    SessionRefused,
    Transport,
)
from gpuboot.model.calls import Call, agent, call
from gpuboot.model.errors import ConnectionLost, GpubootError, NoVerdict, Unreachable
from gpuboot.model.log import Stopwatch, get_logger
from gpuboot.model.results import with_host
from gpuboot.model.wording import last_line

Returned = TypeVar("Returned")

log = get_logger(__name__)
HEARTBEAT_SECONDS = 5
# Each side gives up on the other after this much silence: TCP alone can take hours to notice.
SILENCE_SECONDS = 45
_SECONDS_FOR_A_SESSION = 30
_LONGEST_PAUSE = 8  # ufw's rate limit bans the sixth connection in 30 s
_MOST_REFUSALS = 4  # fail2ban bans at the fifth
# -k: always read the password, so that it never depends on a cached one.
_SUDO_WITH_PASSWORD = ("sudo", "-k", "-S", "-p", "")
# sudo has one exit code for every refusal, so its words have to be read.
_IN_ENGLISH = ("env", "LC_ALL=C", "LANGUAGE=C")
_WRONG_PASSWORD = re.compile("try again|incorrect password|authentication (failed|attempt)", re.IGNORECASE)


class AgentError(NoVerdict):
    """The agent could not start, or a call to it failed."""

    finding_id = "agent-failed"


class NoPython(AgentError):
    finding_id = "no-python"


class SudoRefusal(Enum):
    WRONG_PASSWORD = auto()
    NOT_ALLOWED = auto()


class _Exchange:
    """Our side of one call: the request, then heartbeats, and the input if the agent asks for it."""

    def __init__(self, process: Process, password: bytes, request: bytes) -> None:
        self.process = process
        self.started = threading.Event()
        self._done = threading.Event()
        self.upload_error: Exception | None = None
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
                self.upload_error = error
                self.process.end_input()
            else:
                self.process.send(b"0\n")

        threading.Thread(target=send_frames, daemon=True).start()

    def close(self) -> None:
        self._done.set()
        self.process.close()


class Host:
    def __init__(
        self,
        name: str,
        transport: Transport,
        cli_args: str = "",
        say: Callable[[str], None] = lambda text: None,
    ) -> None:
        self.name = name
        self.cli_args = cli_args  # the arguments that name this host; empty for this machine
        self.transport = transport
        # The prefix that runs a command as root: empty when logged in as root, None when root is unavailable.
        self._as_root: tuple[str, ...] | None = None
        self._password = b""
        self.heard_at: float | None = None  # by the monotonic clock
        self._say = say
        self._told: set[str] = set()
        self._waiting: dict[str, Process] = {}  # agents that were started ahead, by their function

    def tell(self, notice: str) -> None:
        """Pass a notice from the host on to the user, once."""
        if notice not in self._told:
            self._told.add(notice)
            self._say(f"{self.name}: {with_host(notice, self.cli_args)}")

    @property
    def has_root(self) -> bool:
        return self._as_root is not None

    @property
    def logged_in_as_root(self) -> bool:
        return self._as_root == ()

    def use_root_login(self) -> None:
        self._as_root = ()

    def use_passwordless_sudo(self) -> None:
        self._as_root = ("sudo", "-n")

    def try_sudo_password(self, password: str) -> tuple[SudoRefusal, str] | None:
        """Use this password from now on if sudo accepts it. Otherwise say why it did not.

        It is sent once, followed by the end of input: more lines would count as more failed
        attempts, and lock the account.
        """
        line = password.encode() + b"\n"
        elapsed = Stopwatch()
        argv = [*_IN_ENGLISH, *_SUDO_WITH_PASSWORD, start.SHELL, "-c", ":"]

        def attempt() -> tuple[int | None, str]:
            with contextlib.closing(self.transport.start(argv)) as process:
                process.send(line)
                process.end_input()
                while self._read_or_give_up(process.line) is not None:
                    pass
                return process.exit_code(), process.errors()

        code, errors = self.with_a_session(attempt)
        log.debug("%s: tried the sudo password: %s after %s", self.name, describe_exit(code), elapsed)
        if code is None:
            raise ConnectionLost("The connection was lost.")
        if code == 0:
            self._as_root = _SUDO_WITH_PASSWORD
            self._password = line
            return None
        if _WRONG_PASSWORD.search(errors):
            return SudoRefusal.WRONG_PASSWORD, "the sudo password is wrong"
        return SudoRefusal.NOT_ALLOWED, f"sudo says: {last_line(errors)}"

    def call(
        self,
        request: Call[Returned],
        *,
        limit: float,
        root: bool = False,
        progress: Callable[[str], None] | None = None,
        send: Iterable[bytes] = (),
        receive: Receive | None = None,
        then: Callable[..., object] | None = None,
    ) -> Returned:
        """The result of one of the agent's functions, which must come within `limit` seconds.

        The function may read `send` and write to `receive`. If `send` raises, the agent is ended
        before it sees the end of its input, and the error is raised here.

        `then` is the function that will be called next, as the login user. Its agent starts meanwhile.
        """
        result, exchange = self._ask(request, limit, root, progress, send, receive, then)
        exchange.close()
        return result

    def _ask(
        self,
        request: Call[Returned],
        limit: float,
        root: bool,
        progress: Callable[[str], None] | None,
        send: Iterable[bytes] = (),
        receive: Receive | None = None,
        then: Callable[..., object] | None = None,
    ) -> tuple[Returned, _Exchange]:
        ahead = [str(then)] if then else []  # only once, or it might take the only session each time

        def attempt() -> tuple[Returned, _Exchange]:
            exchange = self._begin(request, root)
            try:
                if ahead:
                    self._start_ahead(ahead.pop())
                return self._result(exchange, limit, progress, send, receive), exchange
            except BaseException:
                exchange.close()
                raise

        with self._logged(request, root):
            return self.with_a_session(attempt)

    def with_a_session(self, attempt: Callable[[], Returned]) -> Returned:
        """Tries again while the server refuses a session. One comes free when a call beside this one has ended."""
        deadline = time.monotonic() + _SECONDS_FOR_A_SESSION
        pause = 0.05
        while True:
            try:
                return attempt()
            except SessionRefused:
                if time.monotonic() > deadline:
                    raise
            log.debug("%s: the server refused a session", self.name)
            if pause > 1:
                self.tell("waiting for a free SSH session, since the server allows no more at once")
            waiting, self._waiting = self._waiting, {}
            for process in waiting.values():
                process.close()
            time.sleep(pause)
            pause = min(pause * 2, 2)

    def _start_ahead(self, function: str) -> None:
        with contextlib.suppress(Unreachable):  # the call itself will report that
            process = self.transport.start(start.command(function))
            process.send(bundle.line())
            self._waiting[function] = process

    @contextlib.contextmanager
    def calling(
        self,
        request: Call[Returned],
        *,
        limit: float,
        root: bool = False,
        progress: Callable[[str], None] | None = None,
    ) -> Iterator[tuple[Returned, Process]]:
        """Like `call`, but the agent stays for as long as the block lasts."""
        result, exchange = self._ask(request, limit, root, progress)
        with contextlib.closing(exchange):
            yield result, exchange.process

    @contextlib.contextmanager
    def _logged(self, request: Call[object], root: bool) -> Iterator[None]:
        what = f"{request.function} as root" if root else request.function
        elapsed = Stopwatch()
        log.debug("%s: calling %s", self.name, what)
        try:
            yield
        except GpubootError as error:
            log.debug("%s: %s failed after %s: %s", self.name, what, elapsed, error.message)
            raise
        log.debug("%s: %s answered after %s", self.name, what, elapsed)

    def _begin(self, request: Call[object], root: bool) -> _Exchange:
        prefix = self._as_root if root else ()
        assert prefix is not None, "root was asked of a host that has none"
        header = bundle.header(
            request.function, request.args, patience=SILENCE_SECONDS, trace=log.isEnabledFor(logging.DEBUG)
        )
        waiting = None if root else self._waiting.pop(request.function, None)
        if waiting and not waiting.has_no_more_output:  # a server may close a session that is idle
            return _Exchange(waiting, b"", header)
        process = self.transport.start([*prefix, *start.command(request.function)])
        return _Exchange(process, self._password if root else b"", bundle.line() + header)

    def _result(
        self,
        exchange: _Exchange,
        limit: float,
        progress: Callable[[str], None] | None,
        send: Iterable[bytes],
        receive: Receive | None,
    ) -> Any:
        process = exchange.process
        deadline = time.monotonic() + limit
        noise = ""
        while (line := self._read_or_give_up(process.line)) is not None:
            message = bundle.decode(line) or {}
            if "started" in message:
                exchange.started.set()
            for text in message.get("log", "").splitlines():
                log.debug("%s:   %s", self.name, text)
            if "notice" in message:
                self.tell(message["notice"])
            if "wants_input" in message:
                exchange.upload(send)
            if "result" in message:
                return message["result"]
            if "error" in message:
                raise AgentError(f"{message['error'][:1].upper()}{message['error'][1:]}.")
            if progress and "progress" in message:
                progress(message["progress"])
            if receive and "length" in message:
                data = self._read_or_give_up(partial(process.exactly, message["length"]))
                if data is None:
                    break
                receive(data, message["stream"])
            if not message:
                noise = line.decode(errors="replace").strip() or noise
            if time.monotonic() > deadline:
                raise AgentError(f"The host gave no result within {limit:.0f} s.")
        raise self._why_no_result(exchange, noise)

    def _why_no_result(self, exchange: _Exchange, noise: str) -> Exception:
        """The error for an agent that ended without a result. `noise` is the last line that was not the agent's."""
        process = exchange.process
        if exchange.upload_error:
            return exchange.upload_error
        code = process.exit_code()
        log.debug("%s: the agent ended without a result: %s", self.name, describe_exit(code))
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

    def _read_or_give_up(self, read: Callable[[float], bytes | None]) -> bytes | None:
        try:
            data = read(SILENCE_SECONDS)
        except TimeoutError:
            self.transport.close()  # which frees any thread that is stuck writing to it
            raise ConnectionLost(f"The host was silent for {SILENCE_SECONDS} s.") from None
        self.heard_at = time.monotonic()
        return data

    def run(
        self,
        argv: Sequence[str],
        *,
        limit: float,
        receive: Receive,
        send: Iterable[bytes] = (),
        env: Mapping[str, str] | None = None,
        root: bool = False,
        gzip: bool = False,
    ) -> int | None:
        """A program's exit code, or None if it is not installed. `gzip` compresses its output.

        On this machine that needs no agent, so it works on macOS and Windows too.
        """
        if self.transport.is_local and not root:
            return run_here(argv, limit, receive, send, env or {}, gzip)
        program = call(agent.work.programs.run, argv=list(argv), env=dict(env or {}), gzip=gzip)
        elapsed = Stopwatch()
        code = self.call(program, limit=limit, root=root, send=send, receive=receive)
        log.debug("%s: ran %s: %s after %s", self.name, command_line(argv), describe_exit(code), elapsed)
        return code

    def reconnect(self, limit: float, accept: Callable[[], bool] = lambda: True) -> None:
        """Connect again and again, until the host answers and `accept` agrees."""
        deadline = time.monotonic() + limit
        pause = 0.5
        refusals = 0
        while True:
            try:
                self.transport.connect()
                if accept():
                    return
                problem = "It has not restarted yet."
            except (Unreachable, AgentError, LoginsClosed) as error:  # a booting system turns logins away
                problem = error.message
            except KeyNoLongerAccepted as error:
                refusals += 1
                if refusals == _MOST_REFUSALS:
                    raise
                problem, pause = error.message, _LONGEST_PAUSE
            if time.monotonic() > deadline:
                raise Unreachable(
                    f"The host did not come back within {limit:.0f} s. {problem}",
                    "When the host answers, run the same command again to continue.",
                )
            time.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)


FOREVER = 10 * 365 * 86400  # a user's own command may run for as long as the connection lasts


def command_for(verb: str, host: Host) -> str:
    """The start of a command that a user can paste."""
    return f"gpuboot {verb} {host.cli_args}".strip()
