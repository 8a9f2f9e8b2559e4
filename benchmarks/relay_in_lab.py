"""One large file through the relay, beside `scp` of the same file. Needs the lab.

Run it as root from the checkout: python -m benchmarks.relay_in_lab
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from gpuboot.hosts.fleet.connect import only_host
from gpuboot.inputs.load import load
from gpuboot.model.calls import agent, call
from gpuboot.model.operator import Operator
from gpuboot.runner.relay.relay import Relay
from tests.lab.host import LabHost
from tests.lab.internet import SOURCE, Internet
from tests.lab.tools import run

TARGET = 0.7
LINKS = ("100mbit", "1gbit", "unlimited")
_FETCH = (
    "import shutil, sys, urllib.request;"
    "shutil.copyfileobj(urllib.request.urlopen(sys.argv[1]), open(sys.argv[2], 'wb'), 1 << 20)"
)
_STORE = "import shutil, sys; shutil.copyfileobj(sys.stdin.buffer, open('/home/ops/large', 'wb'), 1 << 20)"


def _controller(way: str, ssh: str, config: str, file: str) -> None:
    """Runs in the controller's network, and prints the seconds and the CPU seconds from login to the last byte."""
    began, cpu = time.monotonic(), time.process_time()
    with only_host("ops@lab", load("setup", {"config": config, "ssh": ssh}).access, Operator()) as host:
        if way == "relay":
            argv = ["python3", "-c", _FETCH, f"{SOURCE}/large", "/home/ops/large"]
            with contextlib.closing(Relay()) as relay:
                relay.call(host, call(agent.ops.log.command, argv=argv, downloads=True), [SOURCE], limit=600)
        else:
            with open(file, "rb") as large:
                chunks = iter(lambda: large.read(1 << 18), b"")
                host.run(["python3", "-c", _STORE], limit=600, receive=lambda *_: None, send=chunks)
    print(json.dumps([time.monotonic() - began, time.process_time() - cpu]))


def _busy_seconds() -> float:
    """The CPU time of the whole machine, which holds the source, the controller and the host."""
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def _compare(host: LabHost, link: str, megabytes: int, runs: int) -> bool:
    large = host.folder / "served/large"
    with open(large, "wb") as file:
        file.writelines(os.urandom(10**6) for _ in range(megabytes))
    enter = ("ip", "netns", "exec", host.outside)
    shape = (
        ("pfifo_fast",) if link == "unlimited" else ("tbf", "rate", link, "burst", "512kb", "latency", "20ms")
    )
    run(*enter, "tc", "qdisc", "replace", "dev", "eth0", "root", *shape)

    def scp() -> list[float]:
        began = time.monotonic()
        run(*enter, "scp", "-F", host.config.with_name("ssh_config"), large, "ops@lab:large")
        return [time.monotonic() - began, 0]

    def ours(way: str, ssh: str) -> Callable[[], list[float]]:
        argv = (sys.executable, "-m", __spec__.name, "--controller", way, ssh, host.config, large)
        return lambda: json.loads(run(*enter, *argv))

    def download() -> list[float]:
        """From the source straight to the host's disk, with no SSH. The relay has two such legs."""
        began = time.monotonic()
        trust = f"SSL_CERT_FILE={os.environ['REQUESTS_CA_BUNDLE']}"
        target = host.root / "home/ops/large"
        run(*enter, "env", trust, sys.executable, "-c", _FETCH, f"{SOURCE}/large", target)
        return [time.monotonic() - began, 0]

    ways = {
        "scp": scp,
        "relay": ours("relay", "builtin"),
        "relay over OpenSSH": ours("relay", "openssh"),
        "bare call": ours("call", "builtin"),
    }
    if link == "unlimited":
        ways["one download"] = download
    costs: dict[str, list[list[float]]] = {name: [] for name in ways}
    for _ in range(runs):
        for name, way in ways.items():
            busy = _busy_seconds()
            costs[name].append([*way(), _busy_seconds() - busy])
            run("cmp", large, host.root / "home/ops/large")
            host.sh("rm /home/ops/large")
    speeds = {name: megabytes / statistics.median(each[0] for each in costs[name]) for name in ways}
    for name in ways:
        _, cpu, busy = map(statistics.median, zip(*costs[name], strict=True))
        ratio = (
            f", {speeds[name] / speeds['scp']:.2f} of scp, {cpu:.1f} s of the controller's CPU" if cpu else ""
        )
        print(
            f"{link}, {megabytes} MB, {name}: {speeds[name]:.1f} MB/s{ratio}, {busy:.1f} CPU s in all",
            flush=True,
        )
    return min(speeds["relay"], speeds["relay over OpenSSH"]) >= TARGET * speeds["scp"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--link", choices=LINKS, action="append")
    parser.add_argument("--controller", nargs=4, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.controller:
        _controller(*arguments.controller)
        return 0
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    with LabHost() as host, contextlib.ExitStack() as stack:
        os.environ["REQUESTS_CA_BUNDLE"] = Internet(host, stack).authority
        (host.folder / "served").mkdir()
        host.mirror.folders = (host.folder / "served",)
        # Straight to sshd, and without the greeting of the lab's shells, which scp cannot bear.
        settings = host.config.with_name("ssh_config")
        settings.write_text(f"Host lab\n HostName {host.address}\n Port 22\n{settings.read_text()}")
        host.sh("rm /home/ops/.bashrc")
        met = [
            _compare(host, link, 100 if link == "100mbit" else 600, arguments.runs)
            for link in arguments.link or LINKS
        ]
    print(f"The target of {TARGET} is {'met' if all(met) else 'MISSED'}.")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
