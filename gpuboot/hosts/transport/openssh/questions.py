"""Answers the questions of `ssh` as gpuboot's own login would, so that a fleet's prompts never overlap."""

from __future__ import annotations

import re

from gpuboot.hosts.transport.credentials import (
    Credentials,
    Secret,
    asks_for_the_password,
    passphrase_of,
    password_of,
    refused,
)
from gpuboot.hosts.transport.host_keys import require_trust
from gpuboot.hosts.transport.ssh_config import Hop
from gpuboot.model.errors import LoginRefused

# ssh puts (USER@HOST) before a server's own questions, so that they cannot pass for any of the others.
_FROM_THE_SERVER = re.compile(r"\((\S+)@(\S+)\) (.*)", re.DOTALL)
_PASSWORD = re.compile(r"(\S+)@(\S+)'s password: ")
_PASSPHRASE = re.compile(r"Enter passphrase for (?:key )?'?(.+?)'?: ")
_NEW_HOST = re.compile(
    r"The authenticity of host '(\S+).*?\n(\S+) key fingerprint is:? (\S+?)\.?\n", re.DOTALL
)


class Questions:
    def __init__(self, destination: Hop, accept_new_host_key: bool, credentials: Credentials) -> None:
        self._destination = destination
        self._accept_new = accept_new_host_key
        self._credentials = credentials
        self._given: list[Secret] = []
        self.advice: str | None = None
        self.has_sent_anything = False  # a password or a code, to the destination

    def answer(self, prompt: str, kind: str, is_jump: bool) -> str:
        """Raises where there is none: ssh would send an empty password, which counts as a failed attempt."""
        operator = self._credentials.operator
        if kind == "none":  # such as a request to touch a security key
            self._credentials.show(prompt)
            return ""
        may_ask = operator.interactive if is_jump else self._credentials.may_ask
        if kind == "confirm":
            return "yes" if may_ask and operator.confirm(prompt) else "no"
        if found := _NEW_HOST.match(prompt):
            return self._trust(found[1], found[2], found[3], may_ask)
        if found := _PASSPHRASE.fullmatch(prompt):
            self.advice = self._credentials.passphrase_advice(found[1], is_jump)
            return self._next(passphrase_of(found[1], is_jump)) or ""  # then ssh goes on to the next key
        found = _PASSWORD.fullmatch(prompt) or _FROM_THE_SERVER.fullmatch(prompt)
        user, host = (found[1], found[2]) if found else (self._destination.user, self._destination.hostname)
        self.has_sent_anything |= bool(found) and not is_jump
        text = found[3] if found and found.re is _FROM_THE_SERVER else prompt
        if found and (found.re is _PASSWORD or asks_for_the_password(text)):
            return self._password(user, host if is_jump else self._destination.hostname, is_jump)
        code = self._credentials.code(f"{user}@{host}", text)
        if code is None:
            raise LoginRefused(f"The login as {user}@{host} asks '{text.strip()}', which needs a terminal.")
        return code

    def all_worked(self) -> None:
        for secret in self._given:
            self._credentials.worked(secret)
        self._given.clear()

    def _next(self, secret: Secret) -> str | None:
        answer = self._credentials.next(secret)
        if secret in self._given:  # it is asked for again, so the last answer was wrong
            self._given.remove(secret)
        if answer:
            self._given.append(secret)
        return answer

    def _password(self, user: str, host: str, is_jump: bool) -> str:
        secret = password_of(user, host, is_jump)
        was_tried = secret in self._given
        if password := self._next(secret):
            return password
        who = f"{user}@{host}"
        if was_tried:
            raise LoginRefused(f"The password of {who} was refused.", "Check it and the user name.")
        raise LoginRefused(
            f"{refused(who, is_jump)}: no key was accepted, and the server asks for a password.",
            self._credentials.password_advice(is_jump),
        )

    def _trust(self, name: str, kind: str, fingerprint: str, may_ask: bool) -> str:
        if not self._accept_new:
            require_trust(name, f"{kind} {fingerprint}", self._credentials.operator, may_ask)
        return "yes"
