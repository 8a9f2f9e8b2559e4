"""Puts together a CUDA_HOME, as build scripts expect one, from NVIDIA's wheels and archives."""

from __future__ import annotations

import glob
import hashlib
import io
import json
import os
import re
import shutil
import tarfile
from typing import Any

from .. import environments, web
from ..shell import Failure
from .log import note

_COMPONENTS = ("cuda_nvcc", "cuda_cudart", "cuda_cccl")


def assemble(environment: str, home: str, archives: dict[str, Any] | None) -> None:
    """`archives` has the "url" of NVIDIA's redistributables, their "release" and the "network"."""
    draft = f"{home}.new"
    shutil.rmtree(draft, ignore_errors=True)
    os.makedirs(f"{draft}/lib")
    if archives:
        _unpack(draft, **archives)
    for site in environments.sites(environment):
        for wheel in sorted(glob.glob(f"{glob.escape(site)}/nvidia/*")):
            # nvcc finds its parts from where it really lies, so programs cannot be mere symbolic links.
            for part in ("include", "lib") if archives else ("include", "lib", "bin", "nvvm"):
                _merge(f"{wheel}/{part}", f"{draft}/{part}", copy=part in ("bin", "nvvm"))
    for name in os.listdir(f"{draft}/lib"):
        plain = re.sub(r"\.so\.[\d.]+$", ".so", name)  # what -l looks for
        if not os.path.lexists(f"{draft}/lib/{plain}"):
            os.symlink(name, f"{draft}/lib/{plain}")
    os.symlink("lib", f"{draft}/lib64")
    if not os.path.exists(f"{draft}/bin/nvcc"):
        raise Failure("NVIDIA's packages were fetched, and hold no nvcc")
    shutil.rmtree(home, ignore_errors=True)
    os.rename(draft, home)


def _merge(source: str, target: str, copy: bool) -> None:
    for folder, _, names in os.walk(source):
        place = os.path.join(target, os.path.relpath(folder, source))
        os.makedirs(place, exist_ok=True)
        for name in (name for name in names if not name.endswith((".py", ".pyc"))):
            if not os.path.lexists(f"{place}/{name}"):
                (shutil.copy2 if copy else os.symlink)(f"{folder}/{name}", f"{place}/{name}")


def _unpack(home: str, url: str, release: str, network: dict[str, Any]) -> None:
    manifest = json.loads(web.fetch(f"{url}/redistrib_{release}.json", network))
    platform = {"x86_64": "linux-x86_64", "aarch64": "linux-sbsa"}[os.uname().machine]
    for component in _COMPONENTS:
        entry = manifest[component][platform]
        note(f"fetching {url}/{entry['relative_path']}")
        data = web.fetch(f"{url}/{entry['relative_path']}", network)
        if hashlib.sha256(data).hexdigest() != entry["sha256"]:
            raise Failure(f"{component} does not have the checksum that NVIDIA's manifest gives")
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            for member in archive:
                member.name = member.name.partition("/")[2]
                escapes = any(
                    each.startswith("/") or ".." in each.split("/") for each in (member.name, member.linkname)
                )
                if member.name and not escapes and (member.isfile() or member.issym()):
                    member.mode, member.uid, member.gid = member.mode & 0o755, os.geteuid(), os.getegid()
                    member.uname = member.gname = ""
                    archive.extract(member, home)
