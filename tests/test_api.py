import json
import subprocess
import sys
from pathlib import Path

import pytest

import gpuboot
from gpuboot import api_options
from tests.support import FIXTURES
from tests.test_docs import COMMANDS, options_of

RENAMED = {"with": "packages", "from": "files"}
ONLY_FOR_A_TERMINAL = {"help", "json", "verbose", "quiet", "output", "html", "prometheus"}


@pytest.mark.parametrize(
    ("command", "function", "keywords"),
    [
        (("setup",), gpuboot.setup, api_options.Setup),
        (("check",), gpuboot.check, api_options.Check),
        (("doctor",), gpuboot.doctor, api_options.Doctor),
        (("run",), gpuboot.run, api_options.Using),
        (("copy",), gpuboot.copy, api_options.Connection),
        (("export", "probe"), gpuboot.export_probe, api_options.Probe),
        (("image", "build"), gpuboot.build_image, api_options.Image),
    ],
)
def test_every_option_is_a_keyword(command, function, keywords):
    names = {each[2:].replace("-", "_") for each in options_of(COMMANDS[command]) if each.startswith("--")}
    wanted = {RENAMED.get(name, name) for name in names} - ONLY_FOR_A_TERMINAL
    assert wanted <= {*function.__annotations__, *keywords.__annotations__}


def test_files_a_dockerfile_and_a_wrong_keyword():
    report = gpuboot.check(files=[FIXTURES / "h200-table.txt"], expect="8xH200")
    assert (report.exit_code, report.to_json()["hosts"][0]["findings"][0]["id"]) == (1, "unexpected-gpus")
    assert "2.14.1+cu126" in gpuboot.render_image(gpu=["v100"])
    with pytest.raises(TypeError, match="levle"):
        gpuboot.check(levle="full")


@pytest.mark.slow
def test_run_keeps_the_output():
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    report = gpuboot.run(command=["python", "-c", "print('hi'); exit(4)"], env="env")
    assert (report.status, report.to_json()["hosts"][0]["output"]) == (
        "fail",
        {"exit_code": 4, "stdout": "hi\n", "stderr": ""},
    )


@pytest.mark.slow
def test_the_probe_runs_alone_and_takes_no_module_from_beside_it():
    Path("probe.py").write_text(gpuboot.export_probe(passive=True))
    Path("json.py").write_text("raise SystemExit('planted')")
    printed = subprocess.run(
        [sys.executable, "-S", "probe.py"], env={"SLURMD_NODENAME": "node7"}, capture_output=True
    )
    assert json.loads(printed.stdout)["host"] == "node7", printed.stderr
