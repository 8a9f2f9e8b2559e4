"""`jupyter`: JupyterLab in the host's environment, reached through the SSH connection."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from dataclasses import replace
from typing import Any

from gpuboot.commands.places import anchored
from gpuboot.hosts.exchange import AgentError
from gpuboot.hosts.fleet.connect import only_host
from gpuboot.hosts.host import FOREVER, Host, command_for
from gpuboot.hosts.transport.forwarding import Forwarder
from gpuboot.inputs.load import Settings
from gpuboot.model.calls import agent, call
from gpuboot.model.errors import ConnectionLost, GpubootError, NoVerdict, UsageError
from gpuboot.model.operator import Operator
from gpuboot.model.results import HostReport
from gpuboot.runner.ports import Carrier

DEFAULT_PORT = 8888
_START_SECONDS = 400
_RECONNECT_SECONDS = 12 * 3600  # long enough for a laptop that sleeps overnight


def jupyter(name: str | None, settings: Settings, operator: Operator) -> None:
    names = settings.access.inventory.select([name] if name else [])
    if len(names) > 1:
        raise UsageError("jupyter works on one host at a time.")
    settings = replace(settings, software=anchored(settings.software, is_here=not names))
    folder = settings.task.folder if names else os.path.abspath(settings.task.folder or ".")
    with only_host(names[0] if names else None, settings.access, operator) as host:
        if settings.task.stop:
            stop = call(agent.work.notebook.stop, environment=settings.software.named_env, folder=folder)
            was_running = host.call(stop, limit=60)
            operator.show_result("JupyterLab has ended." if was_running else "JupyterLab was not running.")
        else:
            _serve(host, settings, folder, operator)


def _serve(host: Host, settings: Settings, folder: str | None, operator: Operator) -> None:
    """Returns only on the host itself, where there is nothing to forward."""
    software = settings.software
    port = settings.task.local_port
    server = _start(host, settings, folder, operator)
    env_flag = f" --env {shlex.quote(software.env)}" if software.env_named else ""
    folder_flag = f" -C {shlex.quote(settings.task.folder)}" if settings.task.folder else ""
    stop = f"`{command_for('jupyter', host)}{env_flag}{folder_flag} --stop` ends it"
    remote_port = int(server["port"])
    # The URL is the result, so its token is shown although other tokens are hidden.
    if host.transport.is_local:
        operator.say(f"JupyterLab keeps running; {stop}.")
        operator.show_document(f"http://127.0.0.1:{remote_port}/lab?token={server['token']}\n")
        return
    carrier = Carrier(host)
    forwarder = Forwarder(
        lambda link: carrier.tunnel.carry(link, remote_port), port or DEFAULT_PORT, exact=bool(port)
    )
    with contextlib.closing(forwarder):
        operator.say(f"Ctrl-C closes this port. JupyterLab and its kernels keep running; {stop}.")
        operator.show_document(f"http://127.0.0.1:{forwarder.port}/lab?token={server['token']}\n")
        while lost := _wait_for_end(host, carrier, server["environment"]):
            operator.say(f"{lost.message} The kernels keep running. Reconnecting.")
            carrier = Carrier(host)  # the browser's requests wait in it meanwhile
            host.reconnect(_RECONNECT_SECONDS)
            operator.say("Connected again.")
    operator.say("JupyterLab has ended.")


def _start(host: Host, settings: Settings, folder: str | None, operator: Operator) -> dict[str, Any]:
    """Starts JupyterLab, or finds the one that is running. Installs it first if it is missing."""
    start = call(agent.work.notebook.start, environment=settings.software.named_env, folder=folder)
    operator.working("jupyter", "start JupyterLab")
    server = host.call(start, limit=_START_SECONDS)
    if "lacks" in server:
        operator.finished("jupyter", f"JupyterLab is not in {server['lacks']}", False, None)
        _install(host, settings, server, operator)
        operator.working("jupyter", "start JupyterLab")
        server = host.call(start, limit=_START_SECONDS)
    if not re.fullmatch("[0-9a-f]+", server.get("token", "")):
        raise AgentError("JupyterLab is not in the environment, or its token did not come from gpuboot.")
    state = "was running" if server["rejoined"] else "started"
    operator.finished("jupyter", f"JupyterLab {state} in {server['environment']}", True, None)
    return server


def _wait_for_end(host: Host, carrier: Carrier, environment: str) -> ConnectionLost | None:
    """Of JupyterLab, or else of the connection."""
    carrier.start()
    with contextlib.closing(carrier):
        try:
            host.call(call(agent.work.notebook.wait, environment=environment), limit=FOREVER)
        except ConnectionLost as lost:
            return lost
    return None


def _install(host: Host, settings: Settings, server: dict[str, Any], operator: Operator) -> None:
    """Installs JupyterLab as `setup --with jupyterlab` would: it shows the plan and asks first."""
    from gpuboot.commands.goals import read_goal
    from gpuboot.runner.setup import SetupRun

    software = replace(settings.software, packages=("jupyterlab",), requirements=(), devel=False)
    if server["is_ours"] or software.env_named:
        software = replace(
            software, env=server["lacks"], env_named=True, cpu=True, steps=frozenset({"libraries"})
        )
    else:  # gpuboot never changes an adopted environment, so a new one goes on top of it
        software = replace(software, steps=frozenset({"torch", "libraries"}))
    report = HostReport(host.name)
    SetupRun(host, read_goal(replace(settings, software=software)), None, operator, report).run()
    if not any(action.step == "libraries" and action.state == "done" for action in report.actions.values()):
        causes = sorted(report.findings, key=lambda finding: finding.severity != "fail")
        if not causes:
            raise NoVerdict("JupyterLab was not installed.")
        raise GpubootError(causes[0].summary, causes[0].fix, causes[0].evidence)
