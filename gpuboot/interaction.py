"""Whoever is running gpuboot: what they are told, and what they can be asked."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpuboot.facts import Facts
    from gpuboot.image.context import Source
    from gpuboot.image.recipe import Recipe
    from gpuboot.report import HostReport
    from gpuboot.steps.plan import Plan


class Operator:
    """Nobody: a program or a cron job. The terminal's operator overrides all of this."""

    interactive = False

    def confirm(self, question: str) -> bool:
        return False

    def secret(self, prompt: str) -> str:
        return ""

    def say(self, text: str) -> None:
        pass

    def show_plan(self, host: str, facts: Facts, plan: Plan) -> None:
        pass

    def show_recipe(self, host: str, recipe: Recipe, source: Source | None) -> None:
        pass

    def working(self, step: str, text: str) -> None:
        """A step has begun, or has more to tell."""

    def idle(self, step: str) -> None:
        """It has ended, with nothing to tell."""

    def finished(self, step: str, summary: str, succeeded: bool, seconds: float | None) -> None:
        pass

    def show_report(self, report: HostReport) -> None:
        """One host is done."""
