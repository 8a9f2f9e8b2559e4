"""Lays a lab host out as Colab or a rented container has it, and provides the stand-in `colab` program."""

import json
import os
import sys

from tests.lab.image import MIRROR
from tests.lab.tools import HERE, STANDINS, cached, put, run
from tests.lab.wheels import indexes, write_index

ROOT = HERE.parent.parent
SYSTEM_SITE = "/usr/local/lib/python3.13/dist-packages"


def _build(folder):
    platforms = [f"--platform=manylinux{each}_{os.uname().machine}" for each in ("_2_34", "_2_28", "2014")]
    wanted = ["--only-binary=:all:", "--python-version=3.13", *platforms, "jupyterlab", "hatchling", ROOT]
    run(sys.executable, "-m", "pip", "download", "--dest", folder / "notebook/simple/files", *wanted)
    write_index(folder / "notebook/simple")


def notebook_index(host):
    """The URL of an index with the real JupyterLab, and all that gpuboot needs, for the lab's Python."""
    host.mirror.folders += (cached("notebook", [HERE / "providers.py", ROOT / "pyproject.toml"], _build),)
    return f"{MIRROR}/notebook/simple"


def uv(host):
    """A uv that is not gpuboot's, for what a provider's image comes with."""
    if not (host.root / "lab/uv").exists():
        run(
            "python3",
            "-m",
            "zipfile",
            "--extract",
            next(indexes().glob("pypi/simple/files/uv-*.whl")),
            host.root / "lab/uv",
        )
        host.sh("install /lab/uv/*.data/scripts/uv /lab/uv/uv-program")
    return f"UV_DEFAULT_INDEX={MIRROR}/pypi/simple /lab/uv/uv-program --no-cache"


def hide_driver(host, libraries, programs):
    host.sh(f"mkdir -p {libraries} {programs}; mv /usr/lib/*/libcuda.so* {libraries}; ldconfig")
    host.sh(f"mv /usr/bin/nvidia-smi {programs}")


def as_colab(host):
    hide_driver(host, "/usr/lib64-nvidia", "/opt/bin")
    host.sh("mkdir /content /var/colab; touch /var/colab/hostname; rm /usr/lib/python3*/EXTERNALLY-MANAGED")
    host.sh(f"{uv(host)} pip install --system torch==2.14.1 torchvision==0.29.1 torchaudio==2.11.0 pip")


def install_colab(folder, monkeypatch, **runtimes):
    put(folder / "bin/colab", (STANDINS / "colab.py").read_bytes(), 0o755)
    put(folder / "runtimes.json", json.dumps(runtimes))
    put(folder / "log", "")
    monkeypatch.setenv("STANDIN_COLAB", str(folder))
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
    return folder
