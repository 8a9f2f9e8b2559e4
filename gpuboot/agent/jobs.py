"""Runs an action's operations detached, so that a dropped connection cannot interrupt them."""

from __future__ import annotations

import glob
import json
import os
import subprocess
import time
from typing import Any

from . import bundle, shell, state
from .ops.log import note
from .serve import call, describe, emit

KEPT_JOBS = 100
NOT_NOW = 3  # a job's exit status


def run(
    system: bool, name: str, ops: list[dict[str, Any]], env: dict[str, str], limit: float
) -> dict[str, Any]:
    """Start the job, pass on its log, and return {"error": text or None, "log": path}."""
    lock = state.lock(system, "job.lock", limit, "waiting for an earlier install")
    folder = state.make_folder(system, "jobs")
    for old in sorted(glob.glob(os.path.join(glob.escape(folder), "*")))[: -2 * KEPT_JOBS]:
        os.unlink(old)
    stem = os.path.join(folder, f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.getpid()}-{name}")

    with open(f"{stem}.log", "ab") as log:
        # The job inherits the lock, so the lock is never free while the job lives.
        job = shell.start(
            shell.agent_command(), env, stdin=subprocess.PIPE, stdout=log, stderr=log, pass_fds=[lock]
        )
    os.close(lock)
    leave_login_session(job.pid)
    assert job.stdin
    job.stdin.write(bundle.request("jobs.work", {"ops": ops, "status": f"{stem}.json"}, attached=False))
    job.stdin.close()

    deadline = time.monotonic() + limit
    with open(f"{stem}.log", encoding="utf-8", errors="replace") as lines:
        while job.poll() is None:
            if time.monotonic() > deadline:
                return {
                    "error": f"still running after {limit / 60:.0f} minutes; it was left to finish",
                    "log": lines.name,
                }
            latest = lines.read().strip().splitlines()
            if latest:
                emit(progress=latest[-1])
            time.sleep(0.05)
    status = shell.read_json(f"{stem}.json") or {"error": f"the job died with status {job.returncode}"}
    return {"error": status["error"], "log": f"{stem}.log", "not_now": status.get("exit_status") == NOT_NOW}


def leave_login_session(pid: int) -> None:
    """Move the job to a systemd scope of its own: logind can be set to kill a session at logout."""
    if os.geteuid() == 0 and os.path.isdir("/run/systemd/system"):
        manager = [
            "org.freedesktop.systemd1",
            "/org/freedesktop/systemd1",
            "org.freedesktop.systemd1.Manager",
        ]
        scope = [f"gpuboot-job-{pid}.scope", "fail", "1", "PIDs", "au", "1", str(pid), "0"]
        shell.run(["busctl", "call", *manager, "StartTransientUnit", "ssa(sv)a(sa(sv))", *scope], timeout=5)


def work(ops: list[dict[str, Any]], status: str) -> None:
    """The detached process. Its standard output is the log."""
    error, code = None, 0
    try:
        for op in ops:
            call(op["call"], op["args"])
    except Exception as failure:
        error, code = describe(failure), NOT_NOW if isinstance(failure, shell.NotNow) else 1
        note(f"failed: {error}")
    with open(status, "w", encoding="utf-8") as file:
        json.dump({"format": 1, "exit_status": code, "error": error}, file)
