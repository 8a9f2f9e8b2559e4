"""An `ssh` that logs in once and holds the connection, which every command then shares."""

from __future__ import annotations

import contextlib
import json
import os
import selectors
import shlex
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from gpuboot.hosts.transport.credentials import Credentials
from gpuboot.hosts.transport.openssh.folder import private_folder, runs_programs
from gpuboot.hosts.transport.openssh.questions import Questions
from gpuboot.hosts.transport.openssh.transcript import RouteTranscript
from gpuboot.hosts.transport.ssh_config import LOGIN_SECONDS
from gpuboot.model.errors import Unreachable

# ssh must outlive Ctrl-C, since gpuboot then still has to stop its work on the host. And it must not outlive
# gpuboot, even a killed one: so it is ended when its input, which only gpuboot holds open, is closed.
# The folder, $1, goes with it.
_GUARDED = (
    'trap "" INT; folder=$1; shift; exec 3<&0; '
    '(trap "" HUP TERM; read line <&3; kill $$; rm -rf -- "$folder") >/dev/null 2>&1 & '
    'exec "$@" </dev/null 3<&-'
)
_POLL_SECONDS = 0.005
_SECONDS_BEFORE_SHOWING = 1  # what ssh says just before it fails goes into the error instead


class Master:
    def __init__(self) -> None:
        self._resources = contextlib.ExitStack()
        self._folder = Path(self._resources.enter_context(private_folder()))
        self.socket = str(self._folder / "s")
        self.can_take_questions = runs_programs(str(self._folder))

    def log_of(self, position: int) -> str:
        """The log of the `ssh` to that host of the route. A pipe, since it may hold a ProxyCommand's password."""
        return str(self._folder / f"log{position}")

    def log_in(
        self, argv: Sequence[str], transcript: RouteTranscript, questions: Questions, credentials: Credentials
    ) -> bool:
        """False if ssh has ended. `argv` must have it listen on `socket`, which it does once it is logged in."""
        listener = self._resources.enter_context(
            socket.create_server(str(self._folder / "q"), family=socket.AF_UNIX)
        )
        logs = [self._open_log(position) for position in range(len(transcript.logs))]
        ssh = self._start(argv, listener)
        assert ssh.stderr
        heard_at = time.monotonic()
        with selectors.DefaultSelector() as selector:
            for pipe in (*logs, ssh.stderr):
                selector.register(pipe, selectors.EVENT_READ)
            selector.register(listener, selectors.EVENT_READ)
            while True:
                is_in, has_ended = os.path.exists(self.socket), ssh.poll() is not None
                ready = [key.fileobj for key, _ in selector.select(0 if is_in else _POLL_SECONDS)]
                factors = transcript.factors
                has_logged = _read_logs(logs, transcript)  # first, since they tell whose the rest is
                if transcript.factors > factors:
                    questions.all_worked()
                if ssh.stderr in ready and (data := os.read(ssh.stderr.fileno(), 1 << 16)):
                    if transcript.has_met_a_server:
                        credentials.show_banner(data.decode(errors="replace"))
                    else:
                        transcript.add_from_proxy(data)
                    heard_at = time.monotonic()
                elif has_logged:
                    heard_at = time.monotonic()
                elif is_in or has_ended:
                    break
                elif listener in ready:
                    credentials.show(transcript.take_unshown())
                    _answer(listener, questions, ssh.pid)
                    heard_at = time.monotonic()
                elif time.monotonic() > heard_at + LOGIN_SECONDS:
                    raise Unreachable(f"`ssh` did not log in within {LOGIN_SECONDS} s.", "Try it by hand.")
                elif time.monotonic() > heard_at + _SECONDS_BEFORE_SHOWING:
                    credentials.show(transcript.take_unshown())
        listener.close()
        if is_in:
            questions.all_worked()
            credentials.show_banner(transcript.take_unshown())
            for pipe in (ssh.stderr, *logs):
                threading.Thread(target=_drain, args=(os.dup(pipe.fileno()),), daemon=True).start()
                pipe.close()
        return is_in

    def _open_log(self, position: int) -> IO[bytes]:
        os.mkfifo(self.log_of(position), 0o600)
        descriptor = os.open(self.log_of(position), os.O_RDONLY | os.O_NONBLOCK)
        return self._resources.enter_context(os.fdopen(descriptor, "rb", buffering=0))

    def _start(self, argv: Sequence[str], listener: socket.socket) -> subprocess.Popen[bytes]:
        askpass = self._folder / "askpass"
        program = [
            sys.executable,
            "-I",
            "-S",
            str(Path(__file__).with_name("askpass.py")),
            listener.getsockname(),
        ]
        askpass.write_text(f'#!/bin/sh\nexec {shlex.join(program)} "$1"\n', encoding="utf-8")
        askpass.chmod(0o700)
        variables = {**os.environ, "SSH_ASKPASS": str(askpass), "SSH_ASKPASS_REQUIRE": "force"}
        pipe = subprocess.PIPE
        ssh = subprocess.Popen(
            ["/bin/sh", "-c", _GUARDED, "gpuboot", str(self._folder), *argv],
            stdin=pipe,
            stdout=subprocess.DEVNULL,
            stderr=pipe,
            env=variables,
        )
        self._resources.callback(_end, ssh)
        return ssh

    def close(self) -> None:
        self._resources.close()


def _answer(listener: socket.socket, questions: Questions, pid: int) -> None:
    """A question from any other process is that of the `ssh` to a jump host."""
    with listener.accept()[0] as link:
        line = link.makefile("rb").readline()
        if not line.endswith(b"\n"):  # ssh ends a mere notice by itself, at any moment
            return
        question = json.loads(line)
        try:
            answer = questions.answer(question["prompt"], question["kind"], is_jump=question["asker"] != pid)
        except BaseException:
            # Before the link closes, or ssh would go on with an empty answer.
            with contextlib.suppress(OSError):
                os.kill(question["asker"], signal.SIGTERM)
            raise
        with contextlib.suppress(OSError):
            link.sendall(answer.encode() + b"\n")


def _read_logs(logs: Sequence[IO[bytes]], transcript: RouteTranscript) -> bool:
    """Whether there was anything new."""
    has_logged = False
    for pipe, log in zip(logs, transcript.logs, strict=True):
        if data := pipe.read(1 << 16):
            log.add(data)
            has_logged = True
    return has_logged


def _drain(descriptor: int) -> None:
    """ssh goes on logging each session, and would stop at a full pipe."""
    with contextlib.suppress(OSError), os.fdopen(descriptor, "rb", buffering=0) as pipe:
        os.set_blocking(descriptor, True)
        while pipe.read(1 << 16):
            pass


def _end(ssh: subprocess.Popen[bytes]) -> None:
    assert ssh.stdin
    ssh.stdin.close()
    with contextlib.suppress(subprocess.TimeoutExpired):
        ssh.wait(2)
