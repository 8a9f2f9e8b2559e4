"""What shell profiles export, found by reading them: running one could start tmux or a job.

A command over SSH skips most of ~/.bashrc, which is where people set what breaks CUDA.
"""

from __future__ import annotations

import glob
import os
import re
from typing import Any, Iterator

from . import shell

WATCHED = ("LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")
_WORD = r"""(?:"[^"]*"|'[^']*'|[^\s"';])*"""
_ASSIGNMENTS = re.compile(rf"(export\s+)?((?:\w+={_WORD}(?:\s+|$|(?=;)))+)(?:[;#].*)?")
_OPENS = re.compile(r"(if|case|for|while|until)\b|.*\{$")
_CLOSES = re.compile(r"(.*;\s*)?(fi|esac|done|\})\s*($|[#<>;])")


def variables(interactive: bool) -> dict[str, Any]:
    """Each watched variable that is set: its "value", and the lines that it is "set_in".

    With `interactive`, as a person's login would have them; otherwise as this process has.
    """
    values, exported = dict(os.environ), set(os.environ)
    lines: dict[str, list[dict[str, str]]] = {name: [] for name in WATCHED}
    for place, line in (each for path in _files() for each in _unconditional_lines(path)):
        words = line.partition("#")[0].split()
        assignments = None if re.search(r"\$\(|`", line) else _ASSIGNMENTS.fullmatch(line)
        if assignments:
            for name, word in re.findall(rf"(\w+)=({_WORD})", assignments[2]):
                lines.get(name, []).append({"place": place, "adds": _expand(word, {**values, name: ""})})
                values[name] = _expand(word, values)
                exported.update([name] if assignments[1] else [])
        elif words[:1] == ["unset"]:
            values = {name: value for name, value in values.items() if name not in words}
        elif words[:1] == ["export"]:
            exported.update(words)
    final = {name: values[name] for name in exported if name in values} if interactive else os.environ
    return {name: {"value": final[name], "set_in": lines[name]} for name in WATCHED if name in final}


def _files() -> list[str]:
    system = ["/etc/environment", "/etc/profile", *sorted(glob.glob("/etc/profile.d/*.sh"))]
    if os.environ.get("SHELL", "").endswith("zsh"):
        return [system[0], "~/.zshenv", "~/.zprofile", "~/.zshrc"]
    logins = [f"~/.{name}" for name in ("bash_profile", "bash_login", "profile")]
    first = [path for path in logins if os.path.exists(os.path.expanduser(path))][:1]
    return [*system, "/etc/bash.bashrc", "~/.bashrc", *first]


def _unconditional_lines(path: str) -> Iterator[tuple[str, str]]:
    depth = 0
    for number, raw in enumerate((shell.read(os.path.expanduser(path)) or "").splitlines(), 1):
        line = raw.strip()
        if line.startswith("#"):
            continue
        if depth == 0:
            yield f"{path}, line {number}", line
        depth = max(depth + bool(_OPENS.match(line)) - bool(_CLOSES.match(line)), 0)


def _expand(word: str, values: dict[str, str]) -> str:
    def modified(found: re.Match[str]) -> str:
        value = values.get(found[1], "")
        return (found[3] if value else "") if found[2] == "+" else value or found[3]

    def plain(text: str) -> str:
        text = re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda found: values.get(found[1] or found[2], ""), text)
        return re.sub(r"\$\{(\w+):?([+-])([^}]*)\}", modified, text)

    home = os.path.expanduser("~")
    return "".join(
        single or plain(double) or plain(re.sub(r"(?<![^:])~(?=/)", lambda _: home, bare))
        for single, double, bare in re.findall(r"""'([^']*)'|"([^"]*)"|([^'"]+)""", word)
    )
