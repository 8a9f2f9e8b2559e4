"""The state of one host in a fleet. Its thread never touches the terminal: it asks the main thread."""

from __future__ import annotations

import contextlib
import queue
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from gpuboot.hosts.bounded_queue import BoundedQueue
from gpuboot.hosts.exchange import HEARTBEAT_SECONDS
from gpuboot.hosts.host import Host
from gpuboot.model.errors import NoVerdict
from gpuboot.model.operator import Operator
from gpuboot.model.results import HostReport, RecipeSummary

if TYPE_CHECKING:
    from gpuboot.model.actions import Plan
    from gpuboot.model.facts.host import Facts

MainThreadQueue = BoundedQueue[Callable[[], object]]
_SLOW_TO_CONNECT = 3
_SLOW_TO_SPEAK = HEARTBEAT_SECONDS + 2


class Stopped(NoVerdict):
    finding_id = "interrupted"


@dataclass(frozen=True)
class Request:
    what: Literal["confirm", "secret", "plan", "turn"]
    args: tuple[Any, ...] = ()
    answer: Future[Any] = field(default_factory=Future)
    made_at: float = field(default_factory=time.monotonic)


class HostWorker(Operator):
    host: Host

    def __init__(self, name: str, operator: Operator, tasks: MainThreadQueue) -> None:
        self.report = HostReport(name)
        self.interactive = operator.interactive
        self._operator = operator
        self._tasks = tasks
        self.request: Request | None = None
        self.doing: dict[str, tuple[str, str]] = {}  # by step: what it is, and its last line
        self.previewed: tuple[Facts, Plan] | None = None
        self.proven_secrets: set[str] = set()
        self.started_at = self._active_at = 0.0
        self.has_planned = self.is_changing = self.is_done = self.is_stopped = False
        self.is_crowded = False  # many hosts are running, so this one disconnects while it waits

    def begin(self) -> None:
        self.started_at = self._active_at = time.monotonic()

    @property
    def is_stalled(self) -> bool:
        """Whether the host seems dead or hung. Its time limits still run, but another host may start."""
        heard = self.host.heard_at
        silence = time.monotonic() - max(heard or 0, self._active_at)
        return silence > (_SLOW_TO_CONNECT if heard is None else _SLOW_TO_SPEAK)

    def reply(self, answer: Any) -> None:
        request = self.request
        self.request = None
        self._active_at = time.monotonic()
        assert request
        if isinstance(answer, Exception):
            request.answer.set_exception(answer)
        else:
            request.answer.set_result(answer)

    def post(self, task: Callable[[], object]) -> None:
        while not self.is_stopped:
            with contextlib.suppress(queue.Full):
                self._tasks.put(task, timeout=1)
                return
        raise Stopped("Interrupted.")

    def _ask(self, request: Request) -> Any:
        self.post(partial(setattr, self, "request", request))
        while not wait([request.answer], timeout=1).done:
            if self.is_stopped:
                raise Stopped("Interrupted.")
        return request.answer.result()

    def confirm(self, question: str) -> bool:
        return bool(self._ask(Request("confirm", (question,))))

    def secret(self, prompt: str, kind: str | None = None) -> str:
        return str(self._ask(Request("secret", (prompt, kind))))

    def secret_worked(self, kind: str) -> None:
        self.proven_secrets.add(kind)

    def offer_plan(self, host: str, facts: Facts, plan: Plan, ask: bool) -> bool:
        if ask and self.interactive:
            self._hang_up_if_crowded()
        accepted = not plan.has_work or bool(self._ask(Request("plan", (facts, plan, ask))))
        self.has_planned = True
        return accepted

    def wait_for_turn(self) -> None:
        if not self.is_changing:
            self._hang_up_if_crowded()
            self._ask(Request("turn"))
            if self.is_crowded:
                self.host.transport.connect()

    def _hang_up_if_crowded(self) -> None:
        if self.is_crowded and not self.is_changing:
            self.host.transport.close()

    def show_plan(self, host: str, facts: Facts, plan: Plan) -> None:
        self.previewed = facts, plan

    def show_recipe(self, host: str, summary: RecipeSummary) -> None:
        self.post(partial(self._operator.show_recipe, host, summary))

    def show_output(self, host: str, line: bytes, stream: int) -> None:
        self.post(partial(self._operator.show_output, host, line, stream))

    def say(self, text: str) -> None:
        name = self.report.host
        self.post(partial(self._operator.say, f"{name}: {text.removeprefix(f'{name}: ')}"))

    def working(self, step: str, text: str) -> None:
        if self.is_stopped:
            raise Stopped("Interrupted.")
        first_line, _ = self.doing.get(step, (text, text))
        # Replaced and not changed, because the main thread reads it meanwhile.
        self.doing = {**self.doing, step: (first_line, text)}

    def idle(self, step: str) -> None:
        self.doing = {name: state for name, state in self.doing.items() if name != step}

    def finished(self, step: str, summary: str, succeeded: bool, seconds: float | None) -> None:
        self.idle(step)
        summary = summary.removeprefix(f"{self.report.host}:")
        self.post(partial(self._operator.show_step, self.report.host, summary, succeeded, seconds))
