"""Gathers the sections of a snapshot from a connected host."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from gpuboot.hosts.host import Host
from gpuboot.model.calls import agent, call
from gpuboot.model.log import get_logger
from gpuboot.model.snapshots import Section, Sections, as_request

log = get_logger(__name__)


def gather(host: Host, wanted: dict[str, Section], meanwhile: Callable[[], None] = lambda: None) -> Sections:
    """One remote command, or two side by side when some sections go through sudo.

    `meanwhile` is called once the host is at work, when there is nothing to do here but wait.
    """
    through_sudo = host.has_root and not host.logged_in_as_root

    def gather_part(root: bool) -> Sections:
        chosen = {
            name: section for name, section in wanted.items() if (section.wants_root and through_sudo) == root
        }
        if not chosen:
            return {}
        limit = max(section.limit for section in chosen.values()) + 15
        log.debug("%s: gathering %s", host.name, ", ".join(chosen))
        request = call(agent.collect.gather, sections=as_request(chosen))
        sections = host.call(
            request, limit=limit, root=root, progress=None if root else lambda _: meanwhile()
        )
        for name, section in sections.items():
            if "unavailable" in section:
                log.debug("%s: %s could not be gathered: %s", host.name, name, section["unavailable"])
        return sections

    if not through_sudo:
        return gather_part(root=False)
    pool = ThreadPoolExecutor(1)
    try:
        as_root = pool.submit(gather_part, root=True)
        return {**gather_part(root=False), **as_root.result()}
    finally:
        pool.shutdown(wait=False)
