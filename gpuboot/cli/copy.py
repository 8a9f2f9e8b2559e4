from __future__ import annotations

from typing import Any

import click

from gpuboot.cli import options

_PROBLEMS_SHOWN = 20


@click.command(short_help="Copy files and folders to or from a host.")
@click.argument("paths", nargs=-1, metavar="SOURCE... DESTINATION")
@click.option(
    "--exclude", "excludes", multiple=True, metavar="PATTERN", help="Leave out names like this, such as .git."
)
@options.connection
def copy(paths: tuple[str, ...], excludes: tuple[str, ...], config: str | None, **flags: Any) -> int:
    """Copy to or from HOST:PATH, skipping files whose size and time are unchanged. Nothing is deleted.

    A folder goes into the destination, unless that has its name; FOLDER/. copies its contents.
    """
    from gpuboot import fleet
    from gpuboot.cli.terminal import Terminal
    from gpuboot.config import load
    from gpuboot.report.text import safe, write
    from gpuboot.using import copying

    way, (_, access) = copying.route(paths), load(flags, config)
    with Terminal(None) as terminal, fleet.only_host(way.host, access, terminal) as host:
        results = copying.copy(host, way, excludes, terminal)
    for result in results:
        for problem in result.problems[:_PROBLEMS_SHOWN]:
            write(f"Not copied: {safe(problem)}", err=True)
        failed = f", {len(result.problems)} not copied" * bool(result.problems)
        write(f"{safe(result.top)}: {result.written} copied, {result.unchanged} unchanged{failed}")
    return 1 if any(result.problems for result in results) else 0
