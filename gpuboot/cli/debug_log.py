"""Keeps the debug log of a command. --debug shows it, and an unexpected error saves it.

A warning is always shown.
"""

from __future__ import annotations

import contextlib
import logging
import os
import sys
from collections import deque
from collections.abc import Iterator

import click
from click.core import ParameterSource

from gpuboot.model.errors import GpubootError, as_bug
from gpuboot.model.log import Stopwatch, get_logger
from gpuboot.model.version import __version__
from gpuboot.report.text import safe, write

_KEPT_LINES = 10_000
# click turns these into a message and an exit code itself.
_EXPECTED = (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError, EOFError)

log = get_logger(__name__)


class _Recorder(logging.Handler):
    def __init__(self, show: bool) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("[debug %(asctime)s.%(msecs)03d] %(message)s", "%H:%M:%S"))
        self._show = show
        # Most logs are never read, so a record becomes a line only when it is shown or saved.
        self._records: deque[logging.LogRecord] = deque(maxlen=_KEPT_LINES)
        self.saw_a_bug = False

    def emit(self, record: logging.LogRecord) -> None:
        self._records.append(record)
        self.saw_a_bug |= record.levelno >= logging.ERROR
        with contextlib.suppress(OSError):  # a closed pipe must not stop an install half-way
            if record.levelno == logging.WARNING:
                write(f"Warning: {safe(record.getMessage())}", err=True)
            elif self._show:
                write(safe(self.format(record)), err=True)

    def save(self) -> str:
        """Writes the log to a file that only this user can read, and says where that is."""
        import tempfile

        try:
            descriptor, path = tempfile.mkstemp(prefix="gpuboot-", suffix=".log")
            with os.fdopen(descriptor, "w", encoding="utf-8", errors="replace") as file:
                file.writelines(f"{safe(self.format(record))}\n" for record in list(self._records))
        except OSError as error:
            return f"The debug log could not be saved: {error.strerror}. --debug shows it."
        return f"The debug log is in {path}"


@contextlib.contextmanager
def recording(context: click.Context, show: bool) -> Iterator[None]:
    package, recorder, elapsed = logging.getLogger("gpuboot"), _Recorder(show), Stopwatch()
    level = package.level
    package.setLevel(logging.DEBUG)
    package.addHandler(recorder)
    try:
        _log_start(context)
        yield
    except GpubootError as error:
        # Not its message, which may quote a flag's value.
        log.debug("stopped after %s with an error (%s)", elapsed, type(error).__name__)
        raise
    except _EXPECTED:
        raise
    except Exception as error:
        bug = as_bug(error)
        bug.fix = f"{bug.fix} {recorder.save()}"
        raise bug from None
    else:
        log.debug("ended after %s", elapsed)
        if recorder.saw_a_bug:  # on one host of a fleet, whose report says so
            write(recorder.save(), err=True)
    finally:
        package.removeHandler(recorder)
        package.setLevel(level)


def _log_start(context: click.Context) -> None:
    """The flags without their values, which may hold tokens."""
    flags = [
        max(each.opts, key=len)
        for each in context.command.params
        if isinstance(each, click.Option)
        and context.get_parameter_source(each.name or "") is ParameterSource.COMMANDLINE
    ]
    log.debug("gpuboot %s, on Python %s and %s", __version__, sys.version.split()[0], sys.platform)
    log.debug("command: %s", " ".join([context.command_path, *flags]))
