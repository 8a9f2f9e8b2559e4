"""A stand-in for the `ubuntu` image, and its apt archive: a bare Debian 12, whose Python is 3.11."""

from tests.lab.image import MIRROR
from tests.lab.tools import HERE, cached, put, run

PYTHON = "3.11"
DOWNLOADS = "ca-certificates python3 python3-venv python3-dev g++ hello docker-registry"


def _build(folder):
    root, archive = folder / "root", folder / "base-archive"
    archive.mkdir()
    download = (
        'chroot "$1" apt-get clean && '
        f'chroot "$1" apt-get install --yes --download-only --no-install-recommends {DOWNLOADS} && '
        f'mv "$1"/var/cache/apt/archives/*.deb {archive}'
    )
    # As in the real image.
    slim = ("--dpkgopt=force-unsafe-io", "--dpkgopt=path-exclude=/usr/share/man/*")
    run("mmdebstrap", "--variant=apt", *slim, f"--customize-hook={download}", "bookworm", root)
    for path in archive.glob("*%*"):  # an epoch, which a URL would decode
        path.rename(path.with_name(path.name.replace("%", "")))
    put(archive / "Packages", run("apt-ftparchive", "packages", ".", cwd=archive))
    put(root / "etc/apt/sources.list", f"deb [trusted=yes] {MIRROR}/base-archive ./\n")
    run("tar", "--create", f"--file={folder}/base.tar", f"--directory={root}", ".")
    run("dpkg-deb", "--extract", next(archive.glob("docker-registry_*.deb")), folder / "registry")
    run("rm", "-rf", "--one-file-system", root)


def base():
    """A folder with `base.tar`, `base-archive/`, and Debian's docker-registry under `registry/`."""
    return cached("base", [HERE / "base.py"], _build)


def import_base(host):
    host.mirror.folders += (base(),)
    host.sh(f"docker import --change 'CMD [\"bash\"]' {MIRROR}/base.tar ubuntu:24.04")
