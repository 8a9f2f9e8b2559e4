"""Connects to the hosts that a command names, and gives each its own report."""

from __future__ import annotations

import contextlib
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from gpuboot.errors import GpubootError, NoVerdict, UsageError
from gpuboot.host import Host
from gpuboot.interaction import Operator
from gpuboot.report import HostReport
from gpuboot.settings import Access
from gpuboot.transport import transport_for

LOCAL_NAME = "localhost"
_COMMAND = re.compile("`gpuboot (setup|doctor)")


def host_named(name: str | None, access: Access, operator: Operator) -> Host:
    """Not yet connected. None is this machine."""
    return Host(name or LOCAL_NAME, transport_for(name, access, operator))


@contextlib.contextmanager
def connected(host: Host) -> Iterator[Host]:
    with contextlib.closing(host.transport):
        host.transport.connect()
        yield host


@contextlib.contextmanager
def only_host(name: str | None, access: Access, operator: Operator) -> Iterator[Host]:
    """Connected, for a command that has no report to put an error in."""
    host = host_named(name, access, operator)
    try:
        with connected(host):
            yield host
    except NoVerdict as error:
        error.message, error.fix = (
            f"{host.name}: {_for(host, error.message)}",
            error.fix and _for(host, error.fix),
        )
        raise


def _for(host: Host, text: str) -> str:
    """Pasted without the host, advice would set up the wrong machine."""
    named = shlex.quote(host.name)
    return text if host.transport.is_local else _COMMAND.sub(lambda found: f"{found[0]} {named}", text)


@contextlib.contextmanager
def reporting(report: HostReport) -> Iterator[None]:
    """What goes wrong on one host goes into its report, and stops no other host."""
    try:
        yield
    except UsageError:
        raise
    except GpubootError as error:
        report.add_error(error)


def show(host: Host, report: HostReport, operator: Operator) -> None:
    report.findings = [replace(each, fix=each.fix and _for(host, each.fix)) for each in report.findings]
    operator.show_report(report)


def over_hosts(
    names: Sequence[str], access: Access, work: Callable[[Host, HostReport], None], operator: Operator
) -> list[HostReport]:
    # Every argument is read before any host is touched.
    hosts = [host_named(name, access, operator) for name in dict.fromkeys(names)]
    reports = []
    for host in hosts or [host_named(None, access, operator)]:
        report = HostReport(host.name)
        with reporting(report), connected(host):
            work(host, report)
        show(host, report, operator)
        reports.append(report)
    return reports
