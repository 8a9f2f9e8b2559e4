"""`setup`, `check`, `doctor` and `snapshot` over their hosts. The command line and the API both call these."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from gpuboot import snapshots
from gpuboot.checking import examine
from gpuboot.checks import run_checks
from gpuboot.errors import NoVerdict, UsageError
from gpuboot.facts import Facts, parse
from gpuboot.facts.nvidia_smi import Smi
from gpuboot.facts.pasted import facts_in, read_pasted
from gpuboot.facts.python import Environment
from gpuboot.fleet import only_host, over_hosts
from gpuboot.host import Host
from gpuboot.interaction import Operator
from gpuboot.report import HostReport
from gpuboot.settings import Access, Wishes
from gpuboot.textfile import read_text

_ASK_THE_HOST = "`gpuboot doctor HOST` looks at the host itself."


class UnknownText(NoVerdict):
    finding_id = "unknown-text"


def setup(
    hosts: Sequence[str],
    files: Sequence[str],
    wishes: Wishes,
    access: Access,
    dry_run: bool,
    operator: Operator,
) -> list[HostReport]:
    from gpuboot.runner import loop

    if files and not dry_run:
        raise UsageError("--from gives a plan, and cannot change a host.", "Add --dry-run.")
    wishes = anchored(wishes, hosts or files)
    goal = loop.Goal(wishes)

    def live(host: Host, report: HostReport) -> None:
        run = loop.Setup(host, goal, access.sudo_password, operator, report)
        run.preview() if dry_run else run.run()
        if report.status == "fail":
            from gpuboot.diagnosis.explaining import explain

            explain(host, wishes, report)

    def saved(text: str, report: HostReport) -> None:
        facts = _facts_in(text, report.host)
        if facts.pasted:
            raise UsageError(
                f"{report.host} is not a snapshot.", "A plan needs the JSON that `gpuboot snapshot` writes."
            )
        if facts.environment and wishes.env not in (facts.environment.asked, facts.environment.path):
            operator.say(f"The snapshot shows {facts.environment.asked}, so {wishes.env} is planned as new.")
            facts = replace(facts, environment=Environment(wishes.env, wishes.env, extras=wishes.env))
        no_root = (
            (facts.sudo.why_not, "Run setup as root.") if facts.sudo and facts.sudo.mode == "none" else None
        )
        loop.dry_run(replace(goal.on(facts), no_root=no_root), operator, report)

    return _over_files(files, hosts, saved, operator) if files else over_hosts(hosts, access, live, operator)


def check(
    hosts: Sequence[str], files: Sequence[str], wishes: Wishes, access: Access, operator: Operator
) -> list[HostReport]:
    asked, wishes = wishes.check, anchored(wishes, hosts)
    if (asked.passive or files) and asked.loads_gpus:
        reason = "--from has no GPU to load" if files else "--passive makes no context"
        raise UsageError(f"{reason}, so it cannot go with --level full or --burn.")

    def judge(facts: Facts, report: HostReport) -> None:
        report.facts, report.only_gpus = facts, asked.gpus
        report.add(run_checks(facts, asked))

    def live(host: Host, report: HostReport) -> None:
        judge(examine(host, wishes, operator, report), report)
        if report.status == "fail":
            from gpuboot.diagnosis.explaining import explain

            explain(host, wishes, report)

    def saved(text: str, report: HostReport) -> None:
        facts = _facts_in(text, report.host)
        judge(facts, report)
        if report.status == "fail":
            from gpuboot.diagnosis.explaining import explain_from

            explain_from(facts, wishes, report)

    return _over_files(files, hosts, saved, operator) if files else over_hosts(hosts, access, live, operator)


def doctor(
    hosts: Sequence[str],
    files: Sequence[str],
    wishes: Wishes,
    access: Access,
    fix: bool,
    dry_run: bool,
    operator: Operator,
) -> list[HostReport]:
    from gpuboot.diagnosis import text as pasted
    from gpuboot.diagnosis.visit import Visit, for_doctor, report_on
    from gpuboot.steps.plan import Situation

    if files and fix:
        raise UsageError(
            "--from gives a diagnosis, and has no host to repair.", "Name the host in its place."
        )
    if dry_run and not fix:
        raise UsageError("--dry-run is about --fix; without that, doctor changes nothing.")
    wishes = for_doctor(anchored(wishes, hosts or files))

    def live(host: Host, report: HostReport) -> None:
        visit = Visit(host, wishes, access.sudo_password, operator, report)
        visit.preview() if dry_run else visit.repair() if fix else visit.examine()

    def saved(text: str, report: HostReport) -> None:
        if facts := _snapshot_in(text, report.host):
            report_on(Situation(facts, wishes), report)
            return
        facts = facts_in(text, report.host)
        report.facts = facts or Facts(Smi(installed=False), pasted=True)
        report.add(pasted.causes(text, facts))
        if not report.findings:
            report.add_error(
                UnknownText("This text has no sign of a cause that gpuboot knows.", _ASK_THE_HOST)
            )

    return _over_files(files, hosts, saved, operator) if files else over_hosts(hosts, access, live, operator)


def snapshot(name: str | None, wishes: Wishes, access: Access, operator: Operator) -> dict[str, Any]:
    from gpuboot.diagnosis.visit import for_doctor, survey_of
    from gpuboot.redact import redact

    wishes = for_doctor(anchored(wishes, [name] if name else []))
    with only_host(name, access, operator) as host:
        survey = survey_of(host, wishes, access.sudo_password)
        survey.first_look()
    return snapshots.document(redact(survey.sections))


def anchored(wishes: Wishes, elsewhere: Sequence[str]) -> Wishes:
    """A relative --env starts at the current folder here, and at the home folder on a host."""
    return (
        wishes
        if elsewhere or wishes.env.startswith(("~", "conda:"))
        else replace(wishes, env=os.path.abspath(wishes.env))
    )


def _over_files(
    paths: Sequence[str], hosts: Sequence[str], work: Callable[[str, HostReport], None], operator: Operator
) -> list[HostReport]:
    if hosts:
        raise UsageError("--from takes the place of a host.", "Give one or the other.")
    reports = [HostReport(path) for path in paths]
    for report in reports:
        # A log may hold a process's name in any encoding.
        work(read_text(report.host, errors="replace"), report)
    for report in reports:
        operator.show_report(report)
    return reports


def _facts_in(text: str, path: str) -> Facts:
    return _snapshot_in(text, path) or read_pasted(text, "Standard input" if path == "-" else path)


def _snapshot_in(text: str, path: str) -> Facts | None:
    sections = snapshots.sections_in(text, path)
    try:
        return None if sections is None else parse(sections)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UsageError(
            f"The snapshot {path} is damaged ({type(error).__name__}: {error}).", "Take a new one."
        ) from None
