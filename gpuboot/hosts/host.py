"""One host: calls the agent there, as the login user or as root."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from gpuboot.agent import bundle
from gpuboot.agent.shared.pipes import Receive
from gpuboot.agent.shared.tracing import command_line, describe_exit
from gpuboot.hosts import start
from gpuboot.hosts.exchange import SILENCE_SECONDS, AgentError, Exchange
from gpuboot.hosts.transport.local import run_here
from gpuboot.hosts.transport.process import (
    KeyNoLongerAccepted,
    LoginsClosed,
    Process,
    SessionRefused,
    Transport,
)
from gpuboot.model.calls import Call, agent, call
from gpuboot.model.errors import ConnectionLost, GpubootError, Unreachable
from gpuboot.model.log import Stopwatch, get_logger
from gpuboot.model.results import with_host

Returned = TypeVar("Returned")

log = get_logger(__name__)
_SECONDS_FOR_A_SESSION = 30
_LONGEST_PAUSE = 8  # ufw's rate limit bans the sixth connection in 30 s
_MOST_REFUSALS = 4  # fail2ban bans at the fifth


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

    def become_root_with(self, prefix: tuple[str, ...], password: bytes = b"") -> None:
        """From now on, calls as root start with this prefix, and first send this line."""
        self._as_root, self._password = prefix, password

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
    ) -> tuple[Returned, Exchange]:
        ahead = [str(then)] if then else []  # only once, or it might take the only session each time

        def attempt() -> tuple[Returned, Exchange]:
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

    def _begin(self, request: Call[object], root: bool) -> Exchange:
        prefix = self._as_root if root else ()
        assert prefix is not None, "root was asked of a host that has none"
        header = bundle.header(
            request.function, request.args, patience=SILENCE_SECONDS, trace=log.isEnabledFor(logging.DEBUG)
        )
        waiting = None if root else self._waiting.pop(request.function, None)
        if waiting and not waiting.has_no_more_output:  # a server may close a session that is idle
            return Exchange(waiting, b"", header)
        process = self.transport.start([*prefix, *start.command(request.function)])
        return Exchange(process, self._password if root else b"", bundle.line() + header)

    def _result(
        self,
        exchange: Exchange,
        limit: float,
        progress: Callable[[str], None] | None,
        send: Iterable[bytes],
        receive: Receive | None,
    ) -> Any:
        process = exchange.process
        deadline = time.monotonic() + limit
        noise = ""
        while (line := self.read_or_give_up(process.line)) is not None:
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
                data = self.read_or_give_up(partial(process.exactly, message["length"]))
                if data is None:
                    break
                receive(data, message["stream"])
            if not message:
                noise = line.decode(errors="replace").strip() or noise
            if time.monotonic() > deadline:
                raise AgentError(f"The host gave no result within {limit:.0f} s.")
        raise exchange.why_no_result(self.name, noise)

    def read_or_give_up(self, read: Callable[[float], bytes | None]) -> bytes | None:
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
