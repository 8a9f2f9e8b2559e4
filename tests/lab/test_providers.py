"""Colab and rented containers."""

import json
import shutil

import pytest

from tests.lab.host import H100
from tests.lab.image import HOST_ADDRESS, MIRROR, image
from tests.lab.providers import SYSTEM_SITE, as_colab, hide_driver, install_colab, notebook_index, uv
from tests.lab.tools import put
from tests.support import ROOT

pytestmark = pytest.mark.lab
P100 = {"device": "15f8", "name": "Tesla P100-PCIE-16GB", "sm": 60}
VERSION = ("--", "python", "-c", "import os, torch; print(os.getcwd(), torch.__version__)")


def test_colab_through_its_bridge_and_in_a_notebook(boot, tmp_path, monkeypatch):
    host = boot(gpus=[H100])
    host.install_driver("580-server")
    as_colab(host)
    colab = install_colab(tmp_path / "colab", monkeypatch, work=[HOST_ADDRESS, 22])
    host.configure(identity=str(image() / "key"))
    untouched = host.sh(f"find {SYSTEM_SITE} -type f -not -name '*.pyc' -printf '%p %T@\\n'")
    assert "not found" in host.sh("nvidia-smi -L", check=False)

    kept = host.gpuboot("setup", "colab:work", "--yes", "--json", "--skip=compiler")
    assert (kept.code, kept.actions("done")) == (0, ["let SSH logins find the driver"]), kept
    assert (
        kept.proofs == {"driver": (1, 1), "pytorch": (1, 1)}
        and kept.host["environment"] == "/usr/bin/python3.13"
    )
    assert host.sh(f"find {SYSTEM_SITE} -type f -not -name '*.pyc' -printf '%p %T@\\n'") == untouched
    assert "GPU 0" in host.sh("nvidia-smi -L; python3 -c 'import ctypes; ctypes.CDLL(\"libcuda.so.1\")'")
    assert host.gpuboot("check", "colab:work", "--json").proofs == {"driver": (1, 1)}
    assert host.gpuboot("run", "colab:work", *VERSION).out == "/content 2.14.1+cu130\n"
    assert host.gpuboot("setup", "colab:wrok", "--yes").code == 3
    assert (colab / "log").read_text() == "connected\n" * 3
    assert "Colab provides the driver" in host.gpuboot("setup", "root@lab", "--dry-run").out

    # The free tier: no SSH, and a P100 under a CUDA 13 build.
    host.sh("rm /etc/ld.so.conf.d/000-gpuboot* /usr/local/bin/nvidia-smi; ldconfig")
    host.set_gpu(0, **P100)
    index = notebook_index(host)
    host.sh(f"{uv(host)} pip install --system --index {index} nbclient ipykernel hatchling")
    for name in ("gpuboot", "templates"):
        shutil.copytree(
            ROOT / name, host.root / "content/gpuboot" / name, ignore=shutil.ignore_patterns("*.pyc")
        )
    for name in ("pyproject.toml", "README.md", "examples/colab.ipynb"):
        shutil.copy(ROOT / name, host.root / "content/gpuboot")
    put(
        host.root / "content/gpuboot.yaml",
        f"sources:\n  pypi: {MIRROR}/pypi/simple\n  torch: {MIRROR}/torch/whl\n",
    )
    notebooks = "PATH=$PATH:/opt/bin LD_LIBRARY_PATH=/usr/lib64-nvidia"
    notebooks += f" PIP_INDEX_URL={index} PIP_TRUSTED_HOST={MIRROR[7:]}"
    host.sh(
        f"cd /content; mv gpuboot/colab.ipynb .; {notebooks} PIP_NO_COMPILE=0 jupyter execute --inplace colab.ipynb"
    )
    cells = json.loads((host.root / "content/colab.ipynb").read_text())["cells"]
    _, setup, check, table, version = (json.dumps(cell["outputs"]) for cell in cells if "outputs" in cell)
    assert (
        "replace 2.14.1+cu130 with 2.14.1+cu126" in setup
        and "Restart the kernel" in setup
        and "Ready." in setup
    ), setup
    assert "matmul correct on 1 of 1" in check and "logins" not in setup
    assert "<table>" in table and "Tesla P100" in table and "2.14.1+cu126" in version


def test_a_rented_container_without_and_with_its_gpu(boot):
    host = boot(gpus=[H100])
    host.sh("touch /.dockerenv; mkdir /workspace; mount -t tmpfs -o size=1g tmpfs /workspace")
    cramped = host.setup("--gpu=h100", user="root")
    assert (
        cramped.code == 1
        and "/workspace/.gpuboot/env has 1.1 GB free" in cramped.findings["disk-full"]["summary"]
    )
    host.sh("mount -o remount,size=20g /workspace")

    cheap = host.gpuboot("setup", "root@lab", "--yes", "--skip=compiler", "--gpu=h100")
    assert (
        cheap.code == 3
        and "Prepared on root@lab, and not proven." in cheap.out
        and "kernels for" in cheap.out
    ), cheap
    assert host.sh("ls /workspace/.gpuboot; ls ~/.cache ~/.gpuboot/env 2>/dev/null || true").split() == [
        "cache",
        "env",
    ]
    host.install_driver()
    hide_driver(host, "/usr/local/nvidia/lib64", "/usr/local/nvidia/bin")
    proven = host.setup("--only=torch", user="root")
    assert proven.code == 0 and "install" not in str(proven.actions("done")), proven
    assert host.gpuboot("run", "root@lab", *VERSION).out == "/workspace 2.14.1+cu126\n"
    assert "GPU 0" in host.gpuboot("run", "root@lab", "--", "nvidia-smi", "-L").out

    # The image's own PyTorch, which only the container's first processes have on their PATH.
    theirs = "/srv/their env"
    host.sh(
        f"rm -r /workspace/.gpuboot; {uv(host)} venv '{theirs}'; {uv(host)} pip install -p '{theirs}' torch==2.14.1"
    )
    host.sh(f"systemd-run --setenv=PATH='{theirs}/bin:/usr/bin' sleep infinity")
    site = host.root / theirs[1:] / "lib/python3.13/site-packages"
    put(site / "launcher.py", "def main():\n    import pins_torch")
    put(site / "launcher-1.dist-info/METADATA", "Name: launcher\nVersion: 1\n")
    put(site / "launcher-1.dist-info/entry_points.txt", "[console_scripts]\ntorchrun = launcher:main\n")
    listing = f"find '{theirs}' -type f -not -name '*.pyc' -printf '%p %T@\\n'"
    before = host.sh(listing)
    host.mirror.requests.clear()
    adopted = host.setup("--only=torch", user="root")
    assert (adopted.code, adopted.host["environment"], host.mirror.requests) == (0, theirs, []), adopted
    assert host.gpuboot("run", "root@lab", *VERSION).out == "/workspace 2.14.1+cu130\n"
    assert host.setup("--only=torch", user="root").host["actions"] == []

    added = host.setup("--only=torch", "--with=serves-models", user="root")
    assert (added.code, added.host["environment"], added.proofs["imports"]) == (
        0,
        "/workspace/.gpuboot/env",
        (1, 1),
    ), added
    assert not [path for path, _ in host.mirror.requests if "/torch-" in path and path.endswith(".whl")]
    assert host.gpuboot("run", "root@lab", "--", "torchrun").code == 0
    assert host.setup("--only=torch", "--with=serves-models", user="root").host["actions"] == []
    assert host.sh(listing) == before
