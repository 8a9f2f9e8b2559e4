from __future__ import annotations

from typing import Any

import click

from gpuboot.cli import options


class _UpToDashes(click.Command):
    """click drops the `--`, and with it the difference between a HOST and a command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


@click.command(cls=_UpToDashes, short_help="Run a command in the host's environment.")
@click.argument("hosts", nargs=-1, metavar="[HOST] -- COMMAND...")
@click.option("-d", "--detach", is_flag=True, help="Let it outlive the connection, with its output in a log.")
@options.folder
@options.current_env
@options.connection
@click.pass_context
def run(
    ctx: click.Context,
    /,
    hosts: tuple[str, ...],
    detach: bool,
    folder: str | None,
    config: str | None,
    **flags: Any,
) -> int:
    """Run COMMAND in the environment that setup made, with its input, output and exit code passed through.

    A failure of gpuboot's own exits with 255.
    """
    from gpuboot import fleet
    from gpuboot.cli.terminal import Terminal
    from gpuboot.commands import anchored
    from gpuboot.config import load
    from gpuboot.report.text import safe, write
    from gpuboot.using import running

    argv = ctx.meta["command"]
    if len(hosts) > 1 or not argv:
        raise click.UsageError("Write one HOST, then --, then the command.")
    wishes, access = load(flags, config)
    environment = anchored(wishes, hosts).named_env
    with Terminal(None) as terminal, fleet.only_host(next(iter(hosts), None), access, terminal) as host:
        if not detach:
            return running.attached(host, argv, environment, folder, terminal)
        code, lines = running.detached(host, argv, environment, folder)
    for line in lines:
        write(safe(line))
    return code
