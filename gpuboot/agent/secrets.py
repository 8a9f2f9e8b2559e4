"""Keeps credentials out of logs and messages. The controller uses it too."""

from __future__ import annotations

import re

_USERINFO = re.compile(r"(?<=://)[^/\s]+@")
_QUERY_VALUE = re.compile(
    r"(?i)([?&][\w.-]*(?:token|key|secret|sig|auth|password|credential)[\w.-]*=)[^&\s\"']+"
)


def scrub(text: str) -> str:
    """`text` without the user names, passwords and tokens in its URLs."""
    return _QUERY_VALUE.sub(r"\1***", _USERINFO.sub("***@", text))


def masked(text: str) -> str:
    """Also without what may be a token in a URL's path. For text that quotes a private repository."""
    for token in path_tokens(" ".join(re.findall(r"(?<=://)\S+", text))):
        text = text if re.fullmatch("[a-z-]+", token) else text.replace(token, "***")
    return scrub(text)


def path_tokens(text: str) -> list[str]:
    """Some indexes put their token in the URL's path, where only its length gives it away."""
    return re.findall(r"(?<=[^/]/)[\w-]{16,}(?=[/, ]|$)", text)
