"""What shell profiles export, found by reading them: running one could start tmux or a job.

A command over SSH skips most of ~/.bashrc, which is where people set what breaks CUDA. What cannot
be told by reading is left out, so that no alarm rests on a guess.
"""

from __future__ import annotations

import glob
import os
import re
from typing import Any, Iterator

from . import shell

WATCHED = ("LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")
_UNKNOWN = "\0"
_QUOTED = r"""(?:"(?:\\.|[^"\\])*"|'[^']*')"""
_WORD = rf"""(?:{_QUOTED}|[^\s"';])*"""
_ASSIGNMENTS = re.compile(rf"(export\s+)?((?:\w+={_WORD}(?:\s+|$))+)")
# A here-document, a comment, or one command with its quotes and continued lines.
_PIECES = re.compile(
    rf"""(?ms)[^\n#]*<<-?\s*["']?(\w+)["']?.*?^\s*\1\s*$|(?<!\S)#[^\n]*"""
    rf"""|((?:{_QUOTED}|\\.|(?:&&|\|)\s*|(?<=\S)#|[^\n;#"'])+)"""
)
_OPENS = re.compile(
    r"((then|do|else)\s+)?(if|case|for|while|until)\b|(function\s+\S+|\S+\s*\(\))\s*\{|(.*[&|]\s*)?\{"
)
_CLOSES = re.compile(r"(fi|esac|done|\})(\s|$)")


def variables(interactive: bool) -> dict[str, Any]:
    """Each watched variable that is set: its "value", and the lines that it is "set_in".

    With `interactive`, as a person's login would have them; otherwise as this process has.
    """
    values, exported = dict(os.environ), set(os.environ)
    lines: dict[str, list[dict[str, str]]] = {name: [] for name in WATCHED}
    for place, command, always in _commands():
        words = command.split()
        assignments = (
            _ASSIGNMENTS.fullmatch(command) if always and not re.search(r"\$\(|`", command) else None
        )
        if assignments:
            for name, word in re.findall(rf"(\w+)=({_WORD})", assignments[2]):
                lines.get(name, []).append({"place": place, "adds": _expand(word, {**values, name: ""})})
                values[name] = _expand(word, {name: "", **values})
                exported.update([name] if assignments[1] else [])
        elif always and words[0] == "unset":
            values = {name: value for name, value in values.items() if name not in words}
        elif always and words[0] == "export" and "=" not in command:
            exported.update(words)
        elif words[0] != "alias":
            for name in re.findall(r"(\w+)=", command) + words[1:] * ("unset" in words):
                if f"${name}" not in command.replace("{", ""):  # which would only add to it
                    values[name] = _UNKNOWN
    final = dict(os.environ)
    for name in WATCHED if interactive else ():
        known = [part for part in values.get(name, _UNKNOWN).split(":") if _UNKNOWN not in part]
        if name not in values:
            final.pop(name, None)
        elif known and name in exported:
            final[name] = ":".join(known)
    return {
        name: {"value": final[name], "set_in": [line for line in lines[name] if _UNKNOWN not in line["adds"]]}
        for name in WATCHED
        if name in final
    }


def activated() -> list[str]:
    """The virtual environment that a login ends up in."""
    found = (
        re.fullmatch(rf"(?:source|\.)\s+({_WORD})", command) for _, command, always in _commands() if always
    )
    scripts = [_expand(each[1], dict(os.environ)) for each in found if each]
    return [path[: -len("/bin/activate")] for path in scripts if re.fullmatch("/[^\0]*/bin/activate", path)][
        -1:
    ]


def _files() -> list[str]:
    system = ["/etc/environment", "/etc/profile", *sorted(glob.glob("/etc/profile.d/*.sh"))]
    if os.environ.get("SHELL", "").endswith("zsh"):
        return [system[0], "~/.zshenv", "~/.zprofile", "~/.zshrc"]
    logins = [f"~/.{name}" for name in ("bash_profile", "bash_login", "profile")]
    first = [path for path in logins if os.path.exists(os.path.expanduser(path))][:1]
    return [*system, "/etc/bash.bashrc", "~/.bashrc", *first]


def _commands() -> Iterator[tuple[str, str, bool]]:
    """Each with its place, and whether it is outside every condition, loop and function."""
    for path in _files():
        text, depth = shell.read(os.path.expanduser(path)) or "", 0
        for piece in _PIECES.finditer(text):
            command = (piece[2] or "").strip()
            if command:
                number = text.count("\n", 0, piece.start()) + 1
                yield f"{path}, line {number}", command, depth == 0
                depth = max(depth + bool(_OPENS.match(command)) - bool(_CLOSES.match(command)), 0)


def _expand(word: str, values: dict[str, str]) -> str:
    def modified(found: re.Match[str]) -> str:
        value = values.get(found[1], "")
        return (found[3] if value else "") if found[2] == "+" else value or found[3]

    def plain(text: str) -> str:
        text = re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda found: values.get(found[1] or found[2], _UNKNOWN), text)
        return re.sub(r"\$\{(\w+):?([+-])([^}]*)\}", modified, text).replace("$", _UNKNOWN)

    home = os.path.expanduser("~")
    return "".join(
        single or plain(double) or plain(re.sub(r"(?<![^:])~(?=/)", lambda _: home, bare))
        for single, double, bare in re.findall(r"""'([^']*)'|"([^"]*)"|([^'"]+)""", word)
    )
