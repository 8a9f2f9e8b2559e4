"""The PyTorch environment, with the real uv and pip."""

import sys

import pytest

from tests.lab.host import V100
from tests.lab.image import MIRROR
from tests.lab.tools import put, run
from tests.support import ROOT, wait_until

pytestmark = pytest.mark.lab

VERSIONS = "python -c 'import torch, torchvision, torchaudio; print(torch.__version__)'"


def test_a_wrong_build_is_replaced_and_then_cannot_be_swapped(boot):
    host = boot(gpus=[V100])
    host.install_driver("580-server")
    put(
        host.root / "etc/pip.conf",
        f"[global]\nindex-url = {MIRROR}/pypi/simple\ntrusted-host = {MIRROR[7:]}\n",
    )
    del host.sources["pypi"]
    host.configure(env="~/my env")
    assert host.setup("--only=torch", user="guest").code == 0
    uv = f"UV_DEFAULT_INDEX={MIRROR}/pypi/simple ~/.gpuboot/tools/uv-*"
    activated = ". ~/'my env'/bin/activate; "

    # What `pip install torch` gives a V100 where nothing guards it.
    host.sh(f"{uv} pip install --python ~/'my env' --upgrade torch torchvision torchaudio", "guest")
    host.sh("setsid -f ~/'my env'/bin/python -c 'import time; time.sleep(999)' >/dev/null 2>&1", "guest")
    busy = host.setup("--only=torch", user="guest")
    assert busy.code == 3 and "in the environment" in busy.findings["steps-left"]["evidence"], busy
    host.sh("pkill -u guest python")
    wait_until(lambda: not host.sh("pgrep -u guest python", check=False))
    replaced = host.setup("--only=torch", user="guest")
    assert replaced.actions("done") == ["replace 2.16.0+cu132 with 2.14.1+cu126"] and replaced.code == 0, (
        replaced
    )

    for installer in ("pip install", f"{uv} pip install"):
        for arguments in ("--upgrade torch", "wants-new-torch", "--force-reinstall torchvision"):
            host.sh(f"{activated}{installer} {arguments}", "guest", check=False)
            assert host.sh(activated + VERSIONS, "guest") == "2.14.1+cu126", (installer, arguments)
        host.sh(f"{activated}{installer} wants-any-torch; pip uninstall --yes wants-any-torch", "guest")
    host.sh("~/'my env'/bin/pip install --upgrade torch", "guest", check=False)
    assert host.sh(activated + VERSIONS, "guest") == "2.14.1+cu126"
    assert (
        host.sh(
            f"export PIP_CONSTRAINT=mine; {activated}{activated}deactivate; env | grep CONSTRAINT", "guest"
        )
        == "PIP_CONSTRAINT=mine"
    )


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.heavy)])
def test_an_installed_gpuboot_runs_setup_with_its_templates(boot, tmp_path, source):
    # The files as they stand, committed or not.
    files = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines()
    copy = tmp_path / "copy"
    for name in files:
        if (ROOT / name).exists():
            put(copy / name, (ROOT / name).read_bytes())
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, copy)
        requirement = next(tmp_path.glob("*.whl"))
    else:
        commit = "git init && git add . && git -c user.name=lab -c user.email=lab@example.com commit -m copy"
        run("sh", "-c", commit, cwd=copy)
        requirement = f"git+{copy.as_uri()}"
    site = tmp_path / "site"
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    run(sys.executable, "-m", "pip", "install", *offline, "--target", site, requirement)
    run("rm", "-rf", copy)
    program = ("env", f"PYTHONPATH={site}", str(site / "bin/gpuboot"))
    where = run(*program[:2], sys.executable, "-c", "import gpuboot; print(gpuboot.__file__)")
    assert where.startswith(str(site))

    outcome = boot().gpuboot("setup", "ops@lab", "--yes", "--json", "--skip=compiler,docker", program=program)

    assert (outcome.code, outcome.host["ready"]) == (0, True), outcome
