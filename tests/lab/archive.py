"""Signed apt repositories in the layouts of Ubuntu's, Docker's and NVIDIA's."""

import json
import os
import re
import shutil
import tempfile

from tests.lab import packages
from tests.lab.debian import debian
from tests.lab.packages import ARCH
from tests.lab.tools import HERE, KERNEL, STANDINS, cached, put, run

COMPONENTS = ("main", "restricted", "universe", "multiverse")
DRIVER, NEXT_DRIVER, DKMS_ONLY_DRIVER = "580.178.04", "580.196.07", "595.91.07"
NEXT_KERNEL = "99.0.0-1-generic"


class Signer:
    def __init__(self, home, name):
        self._gpg = ["gpg", "--homedir", home, "--batch", "--yes", "--passphrase", ""]
        run(*self._gpg, "--quick-generate-key", name, "rsa2048", "sign", "never")
        self.fingerprint = re.search(r"fpr:+(\w+)", run(*self._gpg, "--with-colons", "--list-keys", name))[1]

    def export(self, path, *flags):
        path.parent.mkdir(parents=True, exist_ok=True)
        run(*self._gpg, *flags, "--output", path, "--export", self.fingerprint)

    def release(self, folder, **fields):
        options = [f"-oAPT::FTPArchive::Release::{key.title()}={value}" for key, value in fields.items()]
        text = run("apt-ftparchive", *options, "release", folder)
        run(
            *self._gpg,
            "--local-user",
            self.fingerprint,
            "--output",
            folder / "InRelease",
            "--clearsign",
            input=text,
        )


def _publish(root, signer, origin, suites, components):
    """The first suite holds the pool's packages; the others are empty."""
    for suite in suites:
        for component in components:
            (root / "pool" / component).mkdir(parents=True, exist_ok=True)
            listing = (
                run("apt-ftparchive", "packages", f"pool/{component}", cwd=root) if suite == suites[0] else ""
            )
            put(root / "dists" / suite / component / f"binary-{ARCH}/Packages", listing)
        fields = {
            "origin": origin,
            "label": origin,
            "suite": suite,
            "codename": "noble",
            "architectures": ARCH,
        }
        signer.release(root / "dists" / suite, components=" ".join(components), **fields)


def _ubuntu(folder, signer):
    pool = folder / "ubuntu/pool"
    shutil.copytree(debian() / "debs", pool / "main", copy_function=shutil.copy)
    for path in (pool / "main").glob("*%*"):  # an epoch, which a URL would decode
        path.rename(path.with_name(path.name.replace("%", "")))
    packages.kernel(pool / "main")
    packages.deb(pool / "main", "bystander", "1.0")
    packages.driver(pool, DRIVER)
    packages.driver(pool, DKMS_ONLY_DRIVER, signed_for=None)
    packages.transitional(pool / "restricted", 570, 580, f"{DRIVER}-0ubuntu0.24.04.1")
    _publish(folder / "ubuntu", signer, "Ubuntu", ("noble", "noble-updates", "noble-security"), COMPONENTS)

    # What the security pocket will hold some weeks later.
    pool = folder / "ubuntu-later/pool"
    packages.kernel(pool / "main", NEXT_KERNEL, "99.0.0-1.1")
    packages.deb(pool / "main", "bystander", "2.0")
    packages.driver(pool, NEXT_DRIVER, KERNEL, "6.8.0-90.91+1")
    packages.driver(pool, NEXT_DRIVER, NEXT_KERNEL, "99.0.0-1.1")
    _publish(folder / "ubuntu-later", signer, "Ubuntu", ("noble-security",), COMPONENTS)
    signer.export(folder / "ubuntu/keyring.gpg")


def _later(folder, signers):
    """Docker's and the toolkit's repositories after a new release, to lay over today's."""
    docker, flat = "docker/linux/ubuntu", f"toolkit/stable/deb/{ARCH}"
    for path in (f"{docker}/pool", flat):
        shutil.copytree(
            folder / path,
            folder / "later" / path,
            copy_function=os.link,
            ignore=shutil.ignore_patterns("Packages", "InRelease"),
        )
    docker, flat = folder / "later" / docker, folder / "later" / flat
    for name in ("docker-ce", "docker-ce-cli", "containerd.io", "docker-compose-plugin"):
        packages.deb(docker / "pool/stable", name, "99.0.0-1")
    _publish(docker, signers["docker"], "Docker", ("noble",), ("stable",))
    packages.toolkit(flat, "1.21.0")
    _publish_flat(flat, signers["toolkit"])


def _publish_flat(folder, signer):
    put(folder / "Packages", run("apt-ftparchive", "packages", ".", cwd=folder))
    signer.release(folder)


def _build(folder):
    with tempfile.TemporaryDirectory() as home:
        signers = {name: Signer(home, f"lab-{name}") for name in ("ubuntu", "docker", "toolkit")}
        _ubuntu(folder, signers["ubuntu"])

        docker = folder / "docker/linux/ubuntu"
        packages.docker_ce(docker / "pool/stable", debian() / "debs")
        _publish(docker, signers["docker"], "Docker", ("noble",), ("stable",))
        signers["docker"].export(docker / "gpg", "--armor")

        flat = folder / f"toolkit/stable/deb/{ARCH}"
        for version in ("1.17.8", "1.20.2"):
            packages.toolkit(flat, version)
        _publish_flat(flat, signers["toolkit"])
        _later(folder, signers)
        signers["toolkit"].export(folder / "toolkit/gpgkey", "--armor")
        run("gpgconf", "--homedir", home, "--kill", "all")
    put(
        folder / "fingerprints.json",
        json.dumps({name: signer.fingerprint for name, signer in signers.items()}),
    )


def archive():
    inputs = [HERE / name for name in ("archive.py", "packages.py", "debian.py", "tools.py")]
    inputs += [STANDINS / name for name in ("libcuda.c", "nvidia_smi.py", "toolkit.py")]
    return cached("archive", inputs, _build)
