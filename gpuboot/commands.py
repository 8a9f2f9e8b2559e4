"""`setup`, `check` and `snapshot` over their hosts. The command line and the API both call these."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from gpuboot import snapshots
from gpuboot.checking import examine
from gpuboot.checks import run_checks
from gpuboot.errors import UsageError
from gpuboot.facts import Facts, parse
from gpuboot.facts.pasted import read_pasted
from gpuboot.facts.python import Environment
from gpuboot.fleet import only_host, over_hosts
from gpuboot.host import Host
from gpuboot.interaction import Operator
from gpuboot.report import HostReport
from gpuboot.settings import Access, Wishes
from gpuboot.textfile import read_text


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

    def saved(facts: Facts, report: HostReport) -> None:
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

    return _over_files(files, hosts, judge, operator) if files else over_hosts(hosts, access, live, operator)


def snapshot(name: str | None, wishes: Wishes, access: Access, operator: Operator) -> dict[str, Any]:
    from gpuboot.libraries.choice import Chooser
    from gpuboot.redact import redact
    from gpuboot.runner.survey import Survey

    wishes = replace(anchored(wishes, [name] if name else []), cpu=False)
    with only_host(name, access, operator) as host:
        survey = Survey(host, wishes, access.sudo_password, Chooser())
        survey.first_look()
        survey.sections |= snapshots.gather(host, snapshots.KERNEL_LOG_SECTION)
    return snapshots.document(redact(survey.sections))


def anchored(wishes: Wishes, elsewhere: Sequence[str]) -> Wishes:
    """A relative --env starts at the current folder here, and at the home folder on a host."""
    return (
        wishes
        if elsewhere or wishes.env.startswith(("~", "conda:"))
        else replace(wishes, env=os.path.abspath(wishes.env))
    )


def _over_files(
    paths: Sequence[str], hosts: Sequence[str], work: Callable[[Facts, HostReport], None], operator: Operator
) -> list[HostReport]:
    if hosts:
        raise UsageError("--from takes the place of a host.", "Give one or the other.")
    reports = []
    for path, facts in [(path, _facts_from(path)) for path in paths]:
        reports.append(HostReport(path))
        work(facts, reports[-1])
        operator.show_report(reports[-1])
    return reports


def _facts_from(path: str) -> Facts:
    # A log may hold a process's name in any encoding.
    text = read_text(path, errors="replace")
    sections = snapshots.sections_in(text, path)
    if sections is None:
        return read_pasted(text, "Standard input" if path == "-" else path)
    try:
        return parse(sections)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UsageError(
            f"The snapshot {path} is damaged ({type(error).__name__}: {error}).", "Take a new one."
        ) from None
