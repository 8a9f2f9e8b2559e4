"""Stand-in .deb packages, with the real names, dependencies, conflicts and file paths."""

import re
import shutil
import sysconfig
import tempfile
from pathlib import Path

from tests.lab.tools import KERNEL, STANDINS, compile_libcuda, put, run

ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[sysconfig.get_platform().split("-")[-1]]
LIBRARIES = f"usr/lib/{sysconfig.get_platform().split('-')[-1]}-linux-gnu"
RELOAD = "systemctl daemon-reload || true"


def deb(pool, name, version, files=None, scripts=None, **fields):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        root.chmod(0o755)
        for path, content in (files or {}).items():
            put(root / path, content, 0o755 if "bin/" in path else 0o644)
        for script, line in (scripts or {}).items():
            put(root / "DEBIAN" / script, f"#!/bin/sh\nset -e\n{line}\n", 0o755)
        control = {"Package": name, "Version": version, "Architecture": ARCH, "Maintainer": "gpuboot lab"}
        control |= {key.title(): value for key, value in fields.items()} | {"Description": "stand-in"}
        put(root / "DEBIAN/control", "".join(f"{key}: {value}\n" for key, value in control.items()))
        _build(root, pool, name, version)


def _build(root, pool, name, version):
    pool.mkdir(parents=True, exist_ok=True)
    run(
        "dpkg-deb",
        "-Znone",
        "--root-owner-group",
        "--build",
        root,
        pool / f"{name}_{version.split(':')[-1]}.deb",
    )


def _program(name, version):
    return (STANDINS / name).read_text().replace("@VERSION@", version)


def _only_one(virtual, *more):
    return {"provides": ", ".join([virtual, *more]), "conflicts": virtual, "replaces": virtual}


def kernel(pool, release=KERNEL, version="6.8.0-90.91"):
    deb(pool, f"linux-image-{release}", version, {f"boot/vmlinuz-{release}": ""})
    deb(pool, f"linux-headers-{release}", version, {f"usr/lib/modules/{release}/build/Makefile": ""})
    for kind in ("image", "headers"):
        deb(pool, f"linux-{kind}-generic", version, depends=f"linux-{kind}-{release}")


def driver(pools, upstream, signed_for=KERNEL, kernel_version="6.8.0-90.91"):
    """One -server branch. With no `signed_for` it has only DKMS modules."""
    pool, branch, version = pools / "restricted", upstream[:3], f"{upstream}-0ubuntu0.24.04.1"
    family, exact = f"{branch}-server", f"(= {version})"
    common = f"nvidia-kernel-common-{family}-{upstream}"
    with tempfile.TemporaryDirectory() as scratch:
        compile_libcuda(Path(scratch, "libcuda"), upstream)
        files = {f"{LIBRARIES}/libcuda.so.{upstream}": Path(scratch, "libcuda").read_bytes()}
    scripts = {"postinst": "ldconfig", "postrm": "ldconfig"}
    deb(
        pool,
        f"libnvidia-compute-{family}",
        version,
        files,
        scripts,
        depends=common,
        **_only_one("libnvidia-compute"),
    )
    blacklist = {"usr/lib/modprobe.d/nvidia-graphics-drivers.conf": "blacklist nouveau\n"}
    deb(
        pool,
        f"nvidia-kernel-common-{family}",
        version,
        blacklist,
        **_only_one("nvidia-kernel-common", common),
    )
    library = f"libnvidia-compute-{family} {exact}"
    smi = {"usr/bin/nvidia-smi": _program("nvidia_smi.py", upstream)}
    deb(pool, f"nvidia-utils-{family}", version, smi, depends=library, **_only_one("nvidia-utils"))

    for suffix, licence in (("", "NVIDIA"), ("-open", "Dual MIT/GPL")):
        full, modinfo = family + suffix, f"version:        {upstream}\nlicense:        {licence}\n"
        deb(pool, f"nvidia-headless-no-dkms-{full}", version, depends=f"{library}, {common}")
        scripts = {"postinst": "dkms autoinstall", "prerm": "rm -f /lib/modules/*/updates/dkms/nvidia.ko"}
        source = {f"usr/src/nvidia-{upstream}/modinfo": modinfo}
        deb(
            pool,
            f"nvidia-dkms-{full}",
            version,
            source,
            scripts,
            depends=common,
            **_only_one("nvidia-dkms-kernel"),
        )
        if signed_for:
            name = f"linux-modules-nvidia-{full}-{signed_for}"
            module = {
                f"usr/lib/modules/{signed_for}/kernel/nvidia-{full}/nvidia.ko": modinfo
                + "signer:         lab\n"
            }
            deb(pool, name, kernel_version, module, depends=f"linux-image-{signed_for}, {common}")
            deb(pool, f"linux-modules-nvidia-{full}-generic", kernel_version, depends=name)

    unit = (
        "[Unit]\nDescription=stand-in\n[Service]\nType=oneshot\nRemainAfterExit=yes\n"
        f"ExecStart=/bin/sh -c 'grep -q {upstream} /sys/module/nvidia/version && touch /run/nvidia-fabric-up'\n"
        "ExecStart=/usr/sbin/lab-kernel refresh\n[Install]\nWantedBy=multi-user.target\n"
    )
    files = {"usr/lib/systemd/system/nvidia-fabricmanager.service": unit}
    deb(
        pools / "multiverse",
        f"nvidia-fabricmanager-{branch}",
        version,
        files,
        {"postinst": RELOAD},
        depends=common,
    )
    deb(pools / "multiverse", f"libnvidia-nscq-{branch}", version)


def transitional(pool, dead, successor, version):
    for stem in (
        "nvidia-utils-{}-server",
        "nvidia-headless-no-dkms-{}-server-open",
        "nvidia-dkms-{}-server-open",
    ):
        deb(pool, stem.format(dead), version, depends=stem.format(successor))


def toolkit(pool, upstream):
    version, program = f"{upstream}-1", _program("toolkit.py", upstream)
    unit = (
        "[Unit]\nDescription=stand-in\n[Service]\nType=oneshot\n"
        "ExecStart=/usr/bin/nvidia-ctk cdi generate --output=/var/run/cdi/nvidia.yaml\n"
        "[Install]\nWantedBy=multi-user.target\n"
    )
    files = {"usr/bin/nvidia-ctk": program, "usr/bin/nvidia-container-runtime": program}
    files["usr/lib/systemd/system/nvidia-cdi-refresh.service"] = unit
    scripts = {"postinst": f"{RELOAD}\nsystemctl enable --now nvidia-cdi-refresh || true"}
    deb(pool, "nvidia-container-toolkit-base", version, files, scripts)
    deb(pool, "libnvidia-container1", version)
    deb(pool, "libnvidia-container-tools", version, depends=f"libnvidia-container1 (>= {version})")
    needs = f"nvidia-container-toolkit-base (= {version}), libnvidia-container-tools (= {version})"
    deb(
        pool,
        "nvidia-container-toolkit",
        version,
        {"usr/bin/nvidia-container-runtime-hook": program},
        depends=needs,
    )


def docker_ce(pool, debs):
    """Debian's real Docker, repacked under the names and conflicts of Docker's own packages."""
    renamed = {
        "docker-ce": (["docker.io"], "containerd.io, docker-ce-cli, iptables, tini, adduser"),
        "docker-ce-cli": (["docker-cli"], "libc6"),
        "containerd.io": (["runc", "containerd"], "libc6"),
        "docker-buildx-plugin": (["docker-buildx"], "libc6"),
    }
    for name, (originals, depends) in renamed.items():
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch, "root")
            for original in originals:
                shutil.rmtree(root / "DEBIAN", ignore_errors=True)
                run(
                    "dpkg-deb", "--raw-extract", next(debs.glob(f"{original}_*.deb")), Path(scratch, original)
                )
                shutil.copytree(Path(scratch, original), root, symlinks=True, dirs_exist_ok=True)
            version = re.search(r"(?m)^Version: ([\d.]+)", (root / "DEBIAN/control").read_text())[1]
            rivals = ", ".join(originals)
            control = f"Package: {name}\nVersion: {version}-1~ubuntu.24.04~noble\nArchitecture: {ARCH}\n"
            control += (
                f"Maintainer: gpuboot lab\nDepends: {depends}\nConflicts: {rivals}\nDescription: repacked\n"
            )
            put(root / "DEBIAN/control", control)
            _build(root, pool, name, version)
    deb(pool, "docker-compose-plugin", "2.40.0-1")
