"""`image ship`: from one engine to others, or to a file."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from gpuboot.hosts.exchange import AgentError
from gpuboot.hosts.fleet import connect
from gpuboot.hosts.host import Host
from gpuboot.inputs.access import Access
from gpuboot.inputs.output_files import write_bytes
from gpuboot.inputs.own_outputs import Kind
from gpuboot.model.calls import agent, call
from gpuboot.model.errors import ConnectionLost, GpubootError, UsageError
from gpuboot.model.operator import Operator
from gpuboot.model.results import ActionRecord, HostReport, ImageRecord, Skipped
from gpuboot.plan.image.targets import PLATFORMS
from gpuboot.runner.image.contents import Contents, parse_contents, with_its_torch
from gpuboot.runner.image.engine import Engine, EngineError, look
from gpuboot.runner.image.transfer import transfer
from gpuboot.runner.proofs.image import UNPROVEN, prove, unproven_tag


def ship(
    tag: str,
    origin: str | None,
    names: Sequence[str | None],
    files: Sequence[str],
    access: Access,
    operator: Operator,
) -> list[HostReport]:
    """A report for each file and each host. A host named None is this machine."""
    source_host = connect.host_named(origin, access, operator)
    hosts = [connect.host_named(name, access, operator) for name in names]
    with contextlib.ExitStack() as stack:

        def engine_of(host: Host) -> Engine:
            stack.enter_context(connect.connected(host))
            return stack.enter_context(
                contextlib.closing(Engine(host, look(host), access.sudo_password, operator))
            )

        source = engine_of(source_host)
        raw = source.inspect(tag)
        if raw is None:
            fix = "`docker images` lists its images. Pass --from HOST to ship an image from another host."
            raise UsageError(f"{source.host.name} has no image {tag}.", fix)
        contents = with_its_torch(source, parse_contents(raw))
        written = [_to_file(source, tag, contents, path, operator) for path in files]

        reports = [HostReport(host.name) for host in hosts]
        arrivals = []
        for host, report in zip(hosts, reports, strict=True):
            with connect.reporting(report):
                arrivals.append(_Arrival(engine_of(host), tag, contents, report))
        loaders = {arrival.report.host: arrival.load for arrival in arrivals if not arrival.image_id}
        # By id, so the archive has no tag in it: the tag moves only after the proof.
        errors = transfer(source, contents.id, loaders, True, operator) if loaders else {}
        for arrival in arrivals:
            with connect.reporting(arrival.report):
                arrival.finish(errors.get(arrival.report.host), operator)
        for host, report in zip(hosts, reports, strict=True):
            report.insert_host_in_advice(host.cli_args)
        return written + reports


class _Arrival:
    """The image on its way to one host."""

    def __init__(self, engine: Engine, tag: str, contents: Contents, report: HostReport) -> None:
        """Raises if the host cannot run the image, or has no room for it."""
        self._engine = engine
        self._tag = tag
        self._contents = contents
        self.report = report
        report.facts = engine.facts
        if engine.facts and (objections := contents.objections(engine.facts)):
            fix = "Build an image that fits this host too: pass --gpu and --driver to `gpuboot image build`."
            raise EngineError("image-does-not-fit", f"{tag} was not sent: {'; '.join(objections)}.", fix)
        self.image_id = self._id_on_host()
        self._had_it = self.image_id is not None
        if engine.facts and not self._had_it:
            self._require_room()

    def _id_on_host(self) -> str | None:
        """The image's id on this host, if the host has it already."""
        for reference in (self._tag, self._contents.id):
            if raw := self._engine.inspect(reference):
                present = parse_contents(raw)
                if present.identity == self._contents.identity:
                    return present.id
        return None

    def _require_room(self) -> None:
        """Docker unpacks the whole archive before it looks at a layer, and others need that disk too."""
        engine = self._engine
        size = self._contents.size
        with contextlib.suppress(AgentError):  # such as a folder inside Docker Desktop's machine
            folder = engine.image_folder()
            free = engine.host.call(call(agent.places.free_bytes, path=folder), limit=30)
            if free < size:
                evidence = f"The image needs {size / 1e9:.2f} GB, and {free / 1e9:.2f} GB are free."
                raise engine.disk_full(evidence, folder)

    def load(self, chunks: Iterator[bytes]) -> None:
        with self._engine.api() as api:
            for event in api.load_image(chunks, quiet=True) or ():
                if "error" in event:
                    raise self._engine.failure(
                        "docker-failed", "Docker could not load the image.", event["error"]
                    )
                if found := re.search(r"Loaded image ID: (\S+)", event.get("stream", "")):
                    self.image_id = found[1]

    def finish(self, error: GpubootError | None, operator: Operator) -> None:
        engine, tag, report = self._engine, self._tag, self.report
        action = ActionRecord("ship", f"send {tag}", None, None, "skipped" if self._had_it else "failed")
        report.actions["ship"] = action
        unchanged = f"{tag} is as it was on {report.host}."
        if error:
            raise _transfer_error(error, unchanged)
        raw = engine.inspect(self.image_id) if self.image_id else None
        if raw is None or parse_contents(raw).identity != self._contents.identity:
            raise EngineError(
                "docker-failed", f"The image that arrived is not the one that was sent. {unchanged}"
            )
        if self._had_it:
            report.add([Skipped("the transfer", "the host has this image already")])
        else:
            report.actions["ship"] = replace(action, state="done")
        self._prove(raw, operator)

    def _prove(self, raw: dict[str, Any], operator: Operator) -> None:
        engine, tag, report = self._engine, self._tag, self.report
        contents = replace(parse_contents(raw), torch=self._contents.torch, python=self._contents.python)
        tags = raw.get("RepoTags") or []
        interim = next((name for name in tags if name.startswith(f"{UNPROVEN}:")), None)
        if not tags:  # without a tag, someone's `docker image prune` could delete it
            interim = unproven_tag()
            engine.tag(contents.id, interim)
        operator.working("proof", f"matmul in the image on {report.host}")
        gpus = engine.facts.gpus if engine.facts else ()
        prove(engine, contents, gpus).settle(interim, tag, bool(gpus), report)


def _transfer_error(error: GpubootError, state: str) -> GpubootError:
    if isinstance(error, ConnectionLost):
        return ConnectionLost(
            f"The transfer was interrupted. {state}", "Run the same command again.", error.message
        )
    finding_id = "write-failed" if isinstance(error, UsageError) else error.finding_id
    return EngineError(finding_id, f"{error.message} {state}", error.fix, error.evidence)


def _to_file(source: Engine, tag: str, contents: Contents, path: str, operator: Operator) -> HostReport:
    report = HostReport(path)
    gzip = not path.endswith(".tar")

    def save(chunks: Iterator[bytes]) -> None:
        report.add(write_bytes(path, chunks, Kind.ARCHIVE, operator))

    if errors := transfer(source, tag, {path: save}, gzip, operator):
        report.add_error(_transfer_error(errors[path], f"{path} is as it was."))
    else:
        platform = PLATFORMS.get(contents.arch)
        report.image = ImageRecord(tag, contents.id, contents.size, contents.torch, platform, archive=path)
        report.ready = True
    return report
