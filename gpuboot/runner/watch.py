"""Keeps one agent streaming on each host, and passes what it sends to that host's judge."""

from __future__ import annotations

import contextlib
import json
import math
import queue
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from gpuboot.health.watch.judge import Judge
from gpuboot.hosts.exchange import AgentError
from gpuboot.hosts.fleet.prompts import Prompts
from gpuboot.hosts.fleet.worker import HostWorker, MainThreadQueue, Stopped
from gpuboot.hosts.host import FOREVER
from gpuboot.hosts.transport.process import LoginsClosed
from gpuboot.model.calls import agent, call
from gpuboot.model.errors import GpubootError, Unreachable, as_bug
from gpuboot.model.facts.system import parse_system
from gpuboot.model.facts.topology import parse_topology
from gpuboot.model.facts.watch import FIELDS, LOG_WORDS, Reading, Readings
from gpuboot.model.results import HostReport
from gpuboot.model.settings.check import CheckSettings
from gpuboot.model.watching import Change, HostView, Viewer

_TICK_SECONDS = 0.25
_DRAW_SECONDS = 1
_SILENT_SECONDS = 10  # beyond the interval
_GRACE_SECONDS = 30  # after the end, for a host that is still logging in or taking its last reading
_LONGEST_PAUSE = 30


class _Follower:
    """`run` has a thread of its own. The judge and the viewer are used only by the main thread."""

    def __init__(
        self, worker: HostWorker, asked: CheckSettings, interval: float, end: float, viewer: Viewer
    ) -> None:
        self.worker = worker
        self.judge = Judge(worker.report.host, worker.host.cli_args, asked)
        self._interval, self._end, self._viewer = interval, end, viewer
        self._began = time.monotonic()
        self._readings = Readings()
        self._boot_id: str | None = None
        self._log_stamp: int | None = None
        self._read_at: float | None = None

    @property
    def seconds(self) -> float:
        """For how long the host should have been read. The wait for other hosts at the end does not count."""
        return min(time.monotonic(), self._end) - self._began

    def view(self) -> HostView:
        return self.judge.view(self.seconds)

    def run(self) -> None:
        with contextlib.suppress(Stopped), contextlib.closing(self.worker.host.transport):
            try:
                self._keep_following()
            except Stopped:
                raise
            except Exception as error:
                cause = error if isinstance(error, GpubootError) else as_bug(error)
                self._post(partial(self.judge.disconnected, cause, will_retry=False))
            self.worker.post(partial(setattr, self.worker, "is_done", True))

    def _keep_following(self) -> None:
        host = self.worker.host
        connect: Callable[[], None] = host.transport.connect
        pause = 1.0
        while True:
            began = time.monotonic()
            try:
                connect()
                while not self._stream():
                    pass
                return
            except (Unreachable, LoginsClosed, AgentError) as error:
                # A shutdown kills an agent that worked. One that never did will not work next time either.
                if isinstance(error, AgentError) and self._read_at is None:
                    raise
                self._post(partial(self.judge.disconnected, error, will_retry=True))
            self.worker.has_planned = True  # so that no other host waits for this one to try a password
            pause = 1 if time.monotonic() - began > _LONGEST_PAUSE else min(pause * 2, _LONGEST_PAUSE)
            time.sleep(pause)
            connect = partial(host.reconnect, FOREVER)

    def _stream(self) -> bool:
        self.worker.has_planned = True
        self._readings = Readings()
        request = call(
            agent.watch.stream.follow,
            interval=self._interval,
            seconds=None if self._end == math.inf else max(self._end - time.monotonic(), 0),
            fields=FIELDS,
            words=LOG_WORDS,
            boot_id=self._boot_id,
            stamp=self._log_stamp,
        )
        return self.worker.host.call(request, limit=FOREVER, receive=self._receive)

    def _receive(self, data: bytes, stream: int) -> None:
        frame = json.loads(data)
        if "system" in frame:
            system = parse_system(frame["system"])
            if self._boot_id not in (None, system.boot_id):
                self._log_stamp = 0
            self._boot_id = system.boot_id
            self._post(partial(self.judge.connected, system, parse_topology(frame["topology"])))
            return
        reading = self._readings.parse(frame)
        self._read_at = time.monotonic()
        if reading.log_stamp is not None:
            self._log_stamp = reading.log_stamp
        self.worker.post(partial(self._take, reading))

    def _post(self, step: Callable[[], list[Change]]) -> None:
        self.worker.post(lambda: self._show(step()))

    def _take(self, reading: Reading) -> None:
        self._show(self.judge.read(reading))
        self._viewer.show_reading(self.view())

    def _show(self, changes: Sequence[Change]) -> None:
        if changes:
            view = self.view()
            for change in changes:
                self._viewer.show_change(view, change)

    def notice_silence(self) -> None:
        if self.judge.state != "watching" or self._read_at is None or self.worker.is_done:
            return
        if time.monotonic() - self._read_at > self._interval + _SILENT_SECONDS:
            self._show(self.judge.fell_silent())


class Watch:
    def __init__(
        self,
        workers: Sequence[HostWorker],
        tasks: MainThreadQueue,
        asked: CheckSettings,
        interval: float,
        seconds: float | None,
        viewer: Viewer,
    ) -> None:
        self._workers, self._tasks, self._viewer = workers, tasks, viewer
        self._began = time.monotonic()
        self._end = math.inf if seconds is None else self._began + seconds
        self._followers = [_Follower(worker, asked, interval, self._end, viewer) for worker in workers]

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def reports(self) -> list[HostReport]:
        return [follower.judge.report(follower.seconds) for follower in self._followers]

    def run(self) -> None:
        """Until the time is up, or no host is left to follow."""
        prompts = Prompts(self._viewer)
        looked_at = -math.inf
        try:
            for follower in self._followers:
                threading.Thread(target=follower.run, daemon=True).start()
            while not self._is_over():
                self._run_tasks()
                prompts.answer_requests(self._workers, more_to_come=False)
                if time.monotonic() - looked_at >= _DRAW_SECONDS:
                    looked_at = time.monotonic()
                    self._look()
        finally:
            for worker in self._workers:
                worker.is_stopped = True
                if not worker.is_done:
                    threading.Thread(target=worker.host.transport.close, daemon=True).start()

    def _run_tasks(self) -> None:
        with contextlib.suppress(queue.Empty):
            self._tasks.get(timeout=_TICK_SECONDS)()
            for _ in range(len(self._tasks)):
                self._tasks.get(block=False)()

    def _look(self) -> None:
        if not len(self._tasks):  # or it is this thread that is behind, and not a host
            for follower in self._followers:
                follower.notice_silence()
        self._viewer.show_hosts([follower.view() for follower in self._followers], self.seconds)

    def _is_over(self) -> bool:
        states = {follower.judge.state for follower in self._followers if not follower.worker.is_done}
        overtime = time.monotonic() - self._end
        if not states or overtime > _GRACE_SECONDS:
            return True
        return overtime >= 0 and not states & {"connecting", "watching"}
