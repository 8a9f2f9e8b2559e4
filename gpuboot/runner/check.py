"""Gathers what `check` judges from a live host."""

from __future__ import annotations

import contextlib
import importlib
from functools import partial
from typing import TYPE_CHECKING

from gpuboot.agent.shared.tracing import describe_exit
from gpuboot.hosts.exchange import NoPython
from gpuboot.hosts.gather import gather
from gpuboot.hosts.host import Host
from gpuboot.model import snapshots
from gpuboot.model.log import Stopwatch, get_logger
from gpuboot.model.operator import Operator
from gpuboot.model.results import HostReport, Skipped
from gpuboot.model.settings.check import CheckSettings
from gpuboot.model.settings.software import Software

if TYPE_CHECKING:
    from gpuboot.model.facts.host import Facts

log = get_logger(__name__)
# nvidia-smi would load a module that is on disk and not loaded. 127 stands for "not there".
_NVIDIA_SMI = (
    "[ -d /sys/module/nvidia ] || for name in nvidia nvidia-current; do "
    "/sbin/modinfo $name >/dev/null 2>&1 && exit 127; done; exec nvidia-smi -q -x"
)


def examine(
    host: Host, asked: CheckSettings, software: Software, operator: Operator, report: HostReport
) -> Facts:
    wanted = snapshots.check_sections(asked, software.named_env, with_versions=bool(software.lock))
    try:
        sections = gather(host, wanted, meanwhile=_import_checks)
    except NoPython as error:
        report.add_error(error)
        return _from_nvidia_smi_alone(host, asked.timeout)
    from gpuboot.health.checks.unloaded import NOT_TRIED
    from gpuboot.model.facts.host import parse

    facts = report.facts = parse(sections)
    if facts.smi.would_load:
        # Only the modules and packages can tell a driver that waits for its first use from a broken one.
        known = snapshots.version_sections(None)
        facts = parse(sections | gather(host, {name: known[name] for name in ("modules", "apt")}))
        if asked.loads_gpus:
            report.add([Skipped("the full level and the burn", NOT_TRIED)])
        return facts

    if not asked.loads_gpus:
        return facts

    # A GPU that has failed the matmul is not loaded any further.
    outcomes = facts.matmul.outcomes if facts.matmul else ()
    failed = {outcome.gpu for outcome in outcomes if not (outcome.correct or outcome.skipped)}
    working = sorted({outcome.gpu for outcome in outcomes if outcome.gpu is not None} - failed)
    report.add(Skipped(f"loading GPU {gpu}", "it has failed the matmul") for gpu in sorted(failed, key=str))
    if not working:
        report.add([Skipped("the full level and the burn", "no GPU passed the matmul")])
        return facts

    sections["loads"] = {"results": _run_loads(host, asked, software, working, operator)}
    sections["counters_before"] = sections["counters"]
    sections["rdma_before"] = sections["rdma"]
    return parse(sections | gather(host, snapshots.after_load_sections(asked.timeout)))


def _import_checks() -> None:
    """With the facts they take a tenth of a second to import, so that is done while the host works."""
    for name in ("registry", "outliers", "drift"):
        importlib.import_module(f"gpuboot.health.checks.{name}")


def _run_loads(
    host: Host, asked: CheckSettings, software: Software, gpus: list[int], operator: Operator
) -> list[object]:
    results: list[object] = []
    for name, load in snapshots.load_calls(asked, software.named_env, gpus).items():
        if name == "burn":
            operator.working(name, "burn: starting")
            limit = load.args["seconds"] + 3 * asked.timeout
        else:
            operator.working(name, "full level")
            limit = (len(gpus) + 11) * asked.timeout
        results.append(host.call(load, limit=limit, progress=partial(operator.working, name)))
    return results


def _from_nvidia_smi_alone(host: Host, timeout: float) -> Facts:
    """For a host that has no Python to run the agent with."""
    from gpuboot.model.facts.host import Facts
    from gpuboot.model.facts.nvidia_smi.parse import parse_smi

    lines = []

    def attempt() -> int | None:
        with (
            contextlib.closing(host.transport.start(["/bin/sh", "-c", _NVIDIA_SMI])) as process,
            contextlib.suppress(TimeoutError),
        ):
            while (line := process.line(timeout)) is not None:
                lines.append(line.decode(errors="replace"))
            return process.exit_code()
        return None

    elapsed = Stopwatch()
    code = host.with_a_session(attempt)
    log.debug("%s: ran nvidia-smi -q -x: %s after %s", host.name, describe_exit(code), elapsed)
    answer = None if code == 127 else {"code": code, "out": "\n".join(lines), "err": ""}
    return Facts(smi=parse_smi({"xml": answer}), pasted=True)
