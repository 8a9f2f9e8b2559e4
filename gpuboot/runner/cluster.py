"""Runs the tests between hosts that are connected and have each been checked alone."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from gpuboot.health.checks.rdma_counters import under_load
from gpuboot.health.checks.registry import unless_ignored
from gpuboot.health.cluster.acceptance import Acceptance, Round
from gpuboot.health.cluster.floors import gpus_by_host
from gpuboot.health.cluster.members import Admission, Member, not_tested
from gpuboot.health.cluster.reach import LOCAL_PREFIXES
from gpuboot.hosts.exchange import SILENCE_SECONDS
from gpuboot.hosts.fleet.together import call_together
from gpuboot.hosts.host import Host
from gpuboot.model.calls import Call, agent, call
from gpuboot.model.cluster import Rank, Trial
from gpuboot.model.errors import GpubootError
from gpuboot.model.facts.cluster import Outcome, parse_outcomes, parse_survey
from gpuboot.model.facts.rdma import parse_rdma
from gpuboot.model.operator import Operator
from gpuboot.model.results import Finding, HostReport, Result, with_host
from gpuboot.model.settings.check import CheckSettings
from gpuboot.model.snapshots import RDMA_SECTION
from gpuboot.model.wording import counted

Returned = TypeVar("Returned")
_STEP = "cluster"
_FOR_THE_TEST = {
    "NCCL_ALGO": "Ring",  # a tree would report more than the network carries
    "NCCL_RAS_ENABLE": "0",  # its fixed port belongs to any job on the host's other GPUs
}
_FOR_A_PAIR = {"NCCL_MNNVL_ENABLE": "0"}  # in a GB200 rack NCCL would take NVLink, and test no NIC


class ClusterRun:
    def __init__(
        self,
        hosts: Sequence[Host],
        reports: Sequence[HostReport],
        asked: CheckSettings,
        operator: Operator,
    ) -> None:
        self._hosts = {host.name: host for host in hosts}
        self._reports = {report.host: report for report in reports}
        self._asked = asked
        self._operator = operator
        self._members: Mapping[str, Member] = {}
        self._began = time.monotonic()

    def run(self, environment: str | None) -> None:
        """Adds to the reports, also when it is interrupted."""
        admission = self._survey(environment)
        self._members = admission.members
        self._add(admission.found)
        acceptance = Acceptance(self._members, self._play, self._show, self._asked.ignore)
        try:
            if len(self._members) > 1:
                acceptance.run()
                self._read_counters_again()
            else:
                self._add((name, not_tested("no other host can take part")) for name in self._members)
        finally:
            self._add(acceptance.found)
            failed = {name for name, report in self._reports.items() if report.status == "fail"}
            cluster = acceptance.cluster(without=failed)
            for report in self._reports.values():
                report.cluster = cluster
        if not cluster.hosts and all(report.status in ("ok", "warn") for report in self._reports.values()):
            self._add((name, not_tested("no group of hosts has passed it")) for name in self._reports)

    def _read_counters_again(self) -> None:
        """A link can count errors, or drop and come back, and still reach its floor."""
        with_rdma = [name for name, member in self._members.items() if any(member.ports.values())]
        calls = {name: RDMA_SECTION["rdma"].call for name in with_rdma if not self._reports[name].no_verdict}
        for name, raw in self._call(calls, steps=1).items():
            facts = self._members[name].facts
            around = replace(facts, rdma_before=facts.rdma, rdma=parse_rdma(raw))
            self._add((name, finding) for finding in under_load(around))

    def _add(self, found: Iterable[tuple[str, Result]]) -> None:
        for name, result in found:
            report = self._reports[name]
            if isinstance(result, Finding):
                fix = result.fix and with_host(result.fix, report.cli_args)
                report.add([unless_ignored(replace(result, fix=fix), self._asked)])
            else:
                report.add([result])

    def _call(self, calls: Mapping[str, Call[Returned]], steps: int) -> dict[str, Returned]:
        """The results of the hosts that gave one. After each step, all may have to wait for a silent host."""
        limit = steps * (self._asked.timeout + SILENCE_SECONDS)
        results = {}
        for name, result in call_together({self._hosts[name]: calls[name] for name in calls}, limit).items():
            if isinstance(result, GpubootError):
                self._reports[name].add_error(result)
            else:
                results[name] = result
        return results

    def _begin(self, title: str) -> None:
        self._began = time.monotonic()
        self._operator.working(_STEP, title)

    def _end(self, summary: str, succeeded: bool) -> None:
        self._operator.finished(_STEP, summary, succeeded, time.monotonic() - self._began)

    def _survey(self, environment: str | None) -> Admission:
        calls = {}
        for name, report in self._reports.items():
            if name not in self._hosts or not report.gpus:
                report.add([not_tested("the host's GPUs could not be read")])
                continue
            calls[name] = call(
                agent.cluster.survey.survey,
                me=name,
                only=list(self._asked.interface),
                never=list(LOCAL_PREFIXES),
                environment=environment,
                include_busy=self._asked.include_busy,
                timeout=self._asked.timeout,
            )
        title = f"TCP between {counted(len(calls), 'host')}"
        self._begin(title)
        surveys = {name: parse_survey(raw) for name, raw in self._call(calls, steps=4).items()}
        admission = Admission(self._reports, surveys, self._asked.interface)
        reached = len(admission.reached)
        self._end(
            f"{title}: {reached if reached > 1 else 'none'} reach each other", reached == len(calls) > 1
        )
        return admission

    def _play(self, round: Round) -> dict[Rank, Outcome]:
        self._begin(round.title)
        seats: dict[str, list[dict[str, Any]]] = {}
        for number, group in enumerate(round.groups):
            gpus = gpus_by_host(group.ranks)
            common = {"trial": number, "ranks": len(group.ranks), "turn": group.turn, "size": group.size}
            for place, (name, gpu) in enumerate(group.ranks):
                env = {**self._members[name].settings(gpus[name]), **_FOR_THE_TEST}
                if round.kind == "pair":
                    env.update(_FOR_A_PAIR)
                seats.setdefault(name, []).append({**common, "gpu": gpu, "rank": place, "env": env})
        turns = 1 + max(group.turn for group in round.groups)
        calls = {
            name: call(
                agent.cluster.round.play,
                seats=own,
                turns=turns,
                library=self._members[name].library,
                include_busy=self._asked.include_busy,
                timeout=self._asked.timeout,
            )
            for name, own in seats.items()
        }
        by_host = {name: parse_outcomes(raw) for name, raw in self._call(calls, steps=4 + turns).items()}
        return {
            rank: by_host[rank.host][rank.gpu] if rank.host in by_host else Outcome(is_lost=True)
            for group in round.groups
            for rank in group.ranks
        }

    def _show(self, round: Round, trials: Sequence[Trial]) -> None:
        counts = Counter(trial.result.replace("-", " ") for trial in trials)
        tally = ", ".join(f"{count} {result}" for result, count in counts.items())
        self._end(f"{round.title}: {tally}", counts.keys() == {"passed"})
