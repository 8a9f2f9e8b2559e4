"""The rounds of `setup`: look, plan, ask, act, until nothing is left to do."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from gpuboot.checks.presence import any_gpu
from gpuboot.errors import ConnectionLost, NoVerdict, UsageError
from gpuboot.facts import Facts
from gpuboot.host import Host
from gpuboot.image.order import Order
from gpuboot.interaction import Operator
from gpuboot.libraries.choice import Chooser
from gpuboot.libraries.files import read_libraries
from gpuboot.report import HostReport, Skipped
from gpuboot.runner.actions import Executor, record
from gpuboot.runner.lease import Lease
from gpuboot.runner.outcome import report_plan
from gpuboot.runner.proof import prove
from gpuboot.runner.survey import Survey, with_named_gpus
from gpuboot.settings import Wishes
from gpuboot.steps import make_plan
from gpuboot.steps.consent import withhold
from gpuboot.steps.plan import Action, Disruption, Plan, Situation

MAX_RECONNECTS = 5
RECONNECT_SECONDS = 300  # long enough for a reboot by another run


class Declined(NoVerdict):
    finding_id = "plan-not-accepted"


class Goal:
    """The wishes, with the files that they name read: bad input shows before a host is touched."""

    def __init__(self, wishes: Wishes) -> None:
        self.wishes = wishes
        self._image = Order(wishes) if "image" in wishes.steps else None
        listed = (
            read_libraries(wishes.packages, wishes.requirements, wishes.lists_trusted)
            if "libraries" in wishes.steps
            else None
        )
        if listed and listed.pins and "tensorflow" in wishes.steps:
            raise UsageError(
                f"{listed.pins[0].origin} names {listed.pins[0].name}, and TensorFlow needs an environment of its own."
            )
        self.libraries = Chooser(listed, wishes.sources)

    def on(self, facts: Facts) -> Situation:
        return Situation(
            with_named_gpus(facts, self.wishes), self.wishes, image=self._image, libraries=self.libraries
        )


def dry_run(situation: Situation, operator: Operator, report: HostReport) -> None:
    report.facts = situation.facts
    if not _lacks_gpu(situation, report):
        plan = make_plan(situation)
        operator.show_plan(report.host, situation.facts, plan)
        report_plan(report, plan, dry_run=True)


def _lacks_gpu(situation: Situation, report: HostReport) -> bool:
    findings = [] if situation.wishes.cpu else list(any_gpu(situation.facts))
    report.add(findings)
    return bool(findings)


class Setup:
    def __init__(
        self, host: Host, goal: Goal, sudo_password: str | None, operator: Operator, report: HostReport
    ) -> None:
        self._host, self._goal, self._operator, self._report = host, goal, operator, report
        self._wishes, self._sudo_password = goal.wishes, sudo_password
        self._survey = Survey(host, goal.wishes, sudo_password, goal.libraries)
        self._lease = Lease(host, operator)
        self._executor = Executor(host, operator, report)
        self._accepted: set[str] | None = None  # the commitments agreed to so far

    def preview(self) -> None:
        situation = self._situation(self._survey.first_look())
        if self._survey.root.password_would_help:  # a dry run asks for nothing, and a real one would
            situation = replace(situation, no_root=None)
        dry_run(situation, self._operator, self._report)

    def run(self) -> None:
        situation = self._situation(self._survey.first_look())
        if _lacks_gpu(situation, self._report):
            return
        needs_root = any(action.root for action in make_plan(situation).actions)
        if needs_root and self._survey.root.password_would_help and self._operator.interactive:
            situation = self._situation(
                self._survey.ask_for_sudo(self._operator, situation.facts.system.user)
            )
        try:
            self._see_it_through(situation)
        finally:
            self._lease.release()

    def _situation(self, facts: Facts) -> Situation:
        self._report.facts = facts
        return replace(
            self._goal.on(facts),
            is_local=self._host.transport.is_local,
            no_root=self._survey.root.obstacle,
            done=frozenset(self._executor.done),
            put_off=dict(self._executor.put_off),
        )

    def _see_it_through(self, first: Situation) -> None:
        """Jobs outlive the connection, so after losing it there is only a new look to take."""
        # While another run or its job is at work, what was seen is only a half-way state.
        situation = None if first.facts.another_run else first
        for attempt in range(MAX_RECONNECTS + 1):
            try:
                situation = situation or self._look_alone()
                plan = make_plan(situation)
                self._agree(situation, plan)
                if plan.has_work:
                    situation, plan = self._converge(situation if self._lease.held else self._look_alone())
                proofs = prove(self._host, situation, plan, self._executor.failed_steps, self._operator)
            except ConnectionLost as lost:
                if attempt == MAX_RECONNECTS:
                    raise
                self._operator.say(
                    f"{self._host.name}: {lost.message} Installs carry on there. Reconnecting."
                )
                self._lease.release()
                self._host.transport.close()
                with contextlib.suppress(ConnectionLost):
                    self._executor.wait_for_background()
                self._host.reconnect(RECONNECT_SECONDS)
                situation = None
            else:
                self._settle_cut_off(plan)
                last = [action for action in plan.actions if action.after_proof]
                report_plan(
                    self._report,
                    replace(plan, items=tuple(i for i in plan.items if i not in last)),
                    dry_run=False,
                )
                proofs.add_to(self._report)
                if situation.image:
                    self._finish_with_image(situation, last)
                return

    def _finish_with_image(self, situation: Situation, builds: list[Action]) -> None:
        from gpuboot.runner.image import provide_image  # the docker SDK is slow to import

        report, host_is_ready = self._report, self._report.ready
        report.ready = False
        for action in builds:
            report.actions[action.key] = replace(
                record(action), state="failed" if host_is_ready else "skipped"
            )
        if not host_is_ready:
            report.add([Skipped("the image", "the host is not ready for it")])
            return
        self._lease.release()  # BuildKit needs no lock, and a build can take long
        provide_image(self._host, situation, bool(builds), self._sudo_password, self._operator, report)
        for action in builds:
            report.actions[action.key] = replace(record(action), state="done")

    def _look_alone(self) -> Situation:
        if not self._lease.held:
            self._lease.take()
        return self._situation(self._survey.look())

    def _agree(self, situation: Situation, plan: Plan) -> None:
        """Show the first plan, and any later one that adds a removal, a source or a disruption."""
        commitments = {each for action in plan.actions if not action.withheld for each in action.commitments}
        commitments |= {"changes"} if plan.has_work else set()
        if self._accepted is not None and commitments <= self._accepted:
            return
        if self._accepted is not None:
            self._operator.say("The plan has changed, now that more is known.")
        self._operator.show_plan(self._host.name, situation.facts, plan)
        if plan.has_work and not self._wishes.yes and not self._operator.confirm("Go ahead?"):
            report_plan(self._report, plan, dry_run=True)
            if self._operator.interactive:
                raise Declined("The plan was declined.")
            raise Declined(
                "The plan needs consent, and there is no terminal to ask on.", "Pass --yes to accept it."
            )
        self._accepted = commitments | (self._accepted or set())

    def _converge(self, situation: Situation) -> tuple[Situation, Plan]:
        executor = self._executor
        while True:
            plan = make_plan(situation)
            self._agree(situation, plan)
            # PyTorch downloads while apt works. Until it is joined, what is seen of it is half done.
            due = [a for a in plan.actions if self._may_run(a) and (a.root or not executor.background)]
            for action in due:
                if action.key in executor.done:
                    executor.conclude(action, "It ran without an error, and the host is still as it was.")
            due = [action for action in due if self._may_run(action)]
            if not due and not executor.background:
                return situation, plan
            self._act(due, situation)
            situation = self._look_alone()

    def _may_run(self, action: Action) -> bool:
        failed = self._executor.failed_steps
        if action.after_proof:
            return False
        return action.runnable and action.step not in failed and not (action.uses_apt and "apt" in failed)

    def _act(self, due: list[Action], situation: Situation) -> None:
        executor = self._executor
        work = [action for action in due if action.disrupts is not Disruption.REBOOT]
        if not work and executor.background:
            executor.wait_for_background()
            return
        # A reboot comes only when nothing else is left.
        for action in sorted(work or due, key=lambda action: action.root):
            self._lease.verify()
            if action.disrupts and withhold(action, self._situation(self._survey.look_at_work())).withheld:
                continue  # someone started work just now; the next plan names them
            if not action.root:
                executor.run_in_background(action, situation)
            elif self._may_run(action):
                executor.run(action, situation)
                if action.disrupts is Disruption.REBOOT:
                    self._lease.release()
                if action.step == "apt":
                    return  # cloud-init and fresh lists may have changed what the others should do

    def _settle_cut_off(self, plan: Plan) -> None:
        """An action whose end was not seen has succeeded if it is no longer needed."""
        needed = {action.key for action in plan.actions}
        for action in self._executor.cut_off.values():
            if action.key not in needed:
                self._executor.conclude(action, None)
