"""The real parts of the lab: a Debian root file system, and Debian's Docker and compiler."""

from tests.lab.tools import HERE, cached, run

BASE = (
    "systemd systemd-sysv libpam-systemd dbus openssh-server sudo sudo-rs python3 ca-certificates iproute2 "
    "procps tmux unattended-upgrades"
)
DOWNLOADS = (
    "docker.io docker-cli docker-buildx gcc libc6-dev python3.13-dev busybox-static "
    "slurm-wlm prometheus-node-exporter promtool python3-apt python3-packaging python3-venv wget"
)


def _build(folder):
    (folder / "debs").mkdir()
    download = (
        'chroot "$1" apt-get clean && '
        f'chroot "$1" apt-get install --yes --download-only --no-install-recommends {DOWNLOADS} && '
        f'mv "$1"/var/cache/apt/archives/*.deb {folder}/debs'
    )
    include = f"--include={BASE.replace(' ', ',')}"
    run("mmdebstrap", "--variant=minbase", include, f"--customize-hook={download}", "trixie", folder / "root")


def debian():
    """A folder with `root/` and `debs/`."""
    return cached("debian", [HERE / "debian.py"], _build)
