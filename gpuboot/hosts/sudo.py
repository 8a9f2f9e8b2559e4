"""Finds out how to run commands as root on a host."""

from __future__ import annotations

import contextlib
import re
from enum import Enum, auto

from gpuboot.agent.shared.tracing import describe_exit
from gpuboot.hosts import start
from gpuboot.hosts.host import Host
from gpuboot.model.errors import ConnectionLost
from gpuboot.model.facts.system import SudoState
from gpuboot.model.log import Stopwatch, get_logger
from gpuboot.model.operator import Operator
from gpuboot.model.wording import last_line

log = get_logger(__name__)
# -k: always read the password, so that it never depends on a cached one.
_SUDO_WITH_PASSWORD = ("sudo", "-k", "-S", "-p", "")
# sudo has one exit code for every refusal, so its words have to be read.
_IN_ENGLISH = ("env", "LC_ALL=C", "LANGUAGE=C")
_WRONG_PASSWORD = re.compile("try again|incorrect password|authentication (failed|attempt)", re.IGNORECASE)
_PASSWORD_TRIES = 3
_ASK_AN_ADMINISTRATOR = "Run this as a user who may use sudo, or --skip those steps of setup."
_PASS_THE_FILE = "Run this in a terminal, pass --sudo-password-file, or log in as a user with more rights."


class SudoRefusal(Enum):
    WRONG_PASSWORD = auto()
    NOT_ALLOWED = auto()


def try_password(host: Host, password: str) -> tuple[SudoRefusal, str] | None:
    """Use this password from now on if sudo accepts it. Otherwise say why it did not.

    It is sent once, followed by the end of input: more lines would count as more failed
    attempts, and lock the account.
    """
    line = password.encode() + b"\n"
    elapsed = Stopwatch()
    argv = [*_IN_ENGLISH, *_SUDO_WITH_PASSWORD, start.SHELL, "-c", ":"]

    def attempt() -> tuple[int | None, str]:
        with contextlib.closing(host.transport.start(argv)) as process:
            process.send(line)
            process.end_input()
            while host.read_or_give_up(process.line) is not None:
                pass
            return process.exit_code(), process.errors()

    code, errors = host.with_a_session(attempt)
    log.debug("%s: tried the sudo password: %s after %s", host.name, describe_exit(code), elapsed)
    if code is None:
        raise ConnectionLost("The connection was lost.")
    if code == 0:
        host.become_root_with(_SUDO_WITH_PASSWORD, line)
        return None
    if _WRONG_PASSWORD.search(errors):
        return SudoRefusal.WRONG_PASSWORD, "the sudo password is wrong"
    return SudoRefusal.NOT_ALLOWED, f"sudo says: {last_line(errors)}"


class Sudo:
    def __init__(self, host: Host, password: str | None) -> None:
        self._host = host
        self._password = password
        self.obstacle: tuple[str, str] | None = None  # why root is unavailable, and the fix
        self.password_would_help = False

    def find(self, sudo: SudoState) -> None:
        """Get root if that is possible without asking the user."""
        if sudo.mode == "root":
            self._host.become_root_with(())
        elif sudo.mode == "passwordless" and not self._password:
            self._host.become_root_with(("sudo", "-n"))
        elif sudo.mode == "none":
            self.obstacle = (sudo.why_not, _ASK_AN_ADMINISTRATOR)
        elif self._password is None:
            self.obstacle, self.password_would_help = (sudo.why_not, _PASS_THE_FILE), True
        elif refusal := try_password(self._host, self._password):
            kind, why = refusal
            is_wrong = kind is SudoRefusal.WRONG_PASSWORD
            self.obstacle = (why, "Check --sudo-password-file." if is_wrong else _ASK_AN_ADMINISTRATOR)

    def ask(self, operator: Operator, user: str) -> bool:
        for _ in range(_PASSWORD_TRIES):
            password = operator.secret(
                f"sudo password for {user} on {self._host.name} (empty: continue without root)",
                f"sudo {user}",
            )
            if not password:
                self.obstacle = ("no sudo password was given", _PASS_THE_FILE)
                return False
            refusal = try_password(self._host, password)
            if refusal is None:
                operator.secret_worked(f"sudo {user}")
                self.obstacle, self.password_would_help = None, False
                return True
            kind, why = refusal
            if kind is SudoRefusal.NOT_ALLOWED:
                self.obstacle = (why, _ASK_AN_ADMINISTRATOR)
                return False
            self.obstacle = (why, _PASS_THE_FILE)
            operator.say("That password is wrong.")
        return False
