"""`run` with --sync, variables and --gpus, and with no environment."""

import json
import os
import re
import shutil
import uuid
from pathlib import Path

import pytest

import gpuboot
from tests.lab.tools import put
from tests.support import ROOT, wait_until

pytestmark = pytest.mark.slow
JOB = ("--distributed", "--master-addr=127.0.0.1")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a b -t -- true", "one host at a time"),
        ("a -t -d -- true", "-t cannot go with --detach"),
        ("a python x.py -t", "then --"),
        ("a --sync -d", "no command"),
        ("a -L 6006 -d -- true", "-L cannot go with --detach"),
        ("a b -L 6006 -- true", "leads to one host"),
        ("a -L 1:other:2 -- true", "on loopback"),
        ("a -L 70000 -- true", "not a port"),
        ("a --gpus 0,1 -- true", "Say how many"),
        ("a --gpus 1 -e CUDA_VISIBLE_DEVICES=0 -- true", "one or the other"),
        ("a --sync -C absent -- true", "on this machine"),
        ("a --sync-to= -- true", "empty value"),
        ("--sync -- true", "needs a HOST"),
    ],
)
def test_a_contradiction_is_refused_before_any_host_is_reached(cli, arguments, cause):
    outcome = cli("run", "-F", os.devnull, "--port=1", *arguments.split())
    assert outcome.code == 255 and cause in outcome.err, outcome


def test_sync_from_a_folder_that_is_gone_says_so(cli, monkeypatch):
    os.mkdir("gone")
    monkeypatch.chdir("gone")
    os.rmdir("../gone")
    outcome = cli("run", "-F", os.devnull, "--port=1", "127.0.0.1", "--sync")
    assert outcome.code == 255 and "current folder" in outcome.err, outcome


def test_sync_from_a_subfolder_sends_the_project_and_runs_in_that_subfolder(box, monkeypatch):
    for name, text in {
        "pyproject.toml": "",
        "lib.txt": "v1",
        "docs/requirements.txt": "",
        "keys": "A=1",
    }.items():
        put(Path("app", name), text)
    command = ("--", "sh", "-c", "pwd; cat ../lib.txt")
    first = box("run", "box", "--sync", "-C", "app/docs", "--env-file=app/keys", *command)
    assert first.out == f"{box.home}/app/docs\nv1" and "3 files sent, 0 unchanged; left out keys" in first.err
    put(Path("app/lib.txt"), "v2")
    monkeypatch.chdir("app/docs")
    assert box("run", "box", "--sync", *command).out.endswith("v2")
    put(box.home / "app/lib.txt", "the job's")
    os.utime(box.home / "app/lib.txt", (0, 1))
    refused = box("run", "box", "--sync", *command)
    assert (refused.code, refused.out) == (255, "") and "not sent" in refused.err, refused


def test_nodes_that_share_a_home_are_synced_and_a_users_variable_wins_over_the_jobs(box):
    for number in range(50):
        put(Path(f"{number}.py"), "")
    report = gpuboot.run(
        *"abc",
        command=["sh", "-c", "echo $PWD $(ls | wc -l) $NCCL_SOCKET_IFNAME $PET_NNODES"],
        sync_to="work/app",
        variables={"NCCL_SOCKET_IFNAME": "ib0"},
        distributed=True,
        master_addr="127.0.0.1",
        ssh_config=box.server.config,
    )
    assert [host["output"]["stdout"] for host in report.to_json()["hosts"]] == [
        f"{box.home}/work/app 50 ib0 3\n"
    ] * 3


def test_values_arrive_whole_and_are_in_no_argument_list_log_or_record(box, monkeypatch):
    secret = uuid.uuid4().hex
    odd = f"{secret} 'a' \"b\" $HOME `id`\n训练"
    monkeypatch.setenv("FROM_HERE", odd)
    Path("keys.env").write_text(f"FROM_FILE={secret}\nFROM_HERE=loses\n")
    with (box.home / ".gpuboot/env/bin/activate").open("a") as activation:
        activation.write("export FROM_FILE=loses\n")
    script = (
        "import json, os, time; json.dump(dict(os.environ), open('new', 'w')); os.rename('new', 'seen')\n"
    )
    script += "while not os.path.exists('go'): time.sleep(0.05)"
    flags = ("--debug", "-e", "FROM_HERE", "--env-file=keys.env", "--detach")
    started = box("run", "box", *flags, "--", "python", "-c", script)
    try:
        wait_until((box.home / "seen").exists, lambda: started)
        argument_lists = b"".join(read_or_nothing(path) for path in Path("/proc").glob("[0-9]*/cmdline"))
    finally:
        (box.home / "go").touch()
    seen = json.loads((box.home / "seen").read_text())
    assert {name: value for name, value in seen.items() if secret in value} == {
        "FROM_HERE": odd,
        "FROM_FILE": secret,
    }
    assert b"os.rename" in argument_lists and secret.encode() not in argument_lists
    kept = [*(box.home / ".gpuboot/runs").iterdir(), *box.home.glob("sshd-*.log")]
    assert len(kept) == 3 and secret not in started.text + "".join(path.read_text() for path in kept)

    failed = box("run", "a", "b", "--debug", "-e", f"TOKEN={secret}", "--", "false")
    assert "Retry those" in failed.err and secret not in failed.text, failed


def read_or_nothing(path):
    try:
        return path.read_bytes()
    except OSError:
        return b""


def test_where_gpuboot_made_no_environment_the_hosts_own_programs_run(box):
    shutil.rmtree(box.home / ".gpuboot")
    outcome = box("run", "box", "--", "sh", "-c", "echo ${VIRTUAL_ENV-none}")
    assert (outcome.code, outcome.out) == (0, "none\n") and "`gpuboot setup box` makes one" in outcome.err
    assert not (box.home / ".gpuboot").exists()
    assert box("run", "a", "b", *JOB, "--", "true").code == 0
    put(box.home / ".gpuboot/current.json", json.dumps({"environment": f"{box.home}/deleted"}))
    assert "no environment in" in box("run", "box", "--", "true").err


@pytest.fixture
def four_gpus(box, as_root):
    """The lab's nvidia-smi. Someone's job holds memory on GPU 1."""
    gpus = [{"name": "H100", "uuid": f"GPU-{uuid.uuid4()}", "fault": "none"} for _ in range(4)]
    gpus[1]["used_mib"] = 30_000
    put(box.home / "lab/machine.json", json.dumps({"gpus": gpus}))
    put(box.home / "lab/nvidiactl", "@VERSION@")
    text = (ROOT / "tests/lab/standins/nvidia_smi.py").read_text()
    if shutil.which("nvidia-smi"):
        pytest.skip("this machine's own nvidia-smi would be found first")
    put(box.home / "bin/nvidia-smi", re.sub('"/(lab|dev)/', f'"{box.home}/lab/', text))
    (box.home / "bin/nvidia-smi").chmod(0o755)
    box.server.configure(box.server.serve(f"SetEnv=HOME={box.home} PATH={box.home}/bin:/usr/bin:/bin"))


def test_gpus_are_those_that_nothing_uses_and_no_other_run_has_picked(box, four_gpus):
    show = ("--", "printenv", "CUDA_VISIBLE_DEVICES")
    job = box("run", "box", "--gpus=2", "-d", "--", "sleep", "300").out.split()[-1]
    try:
        assert box("run", "box", "--gpus=1", *show).out == "3\n"
        refused = box("run", "box", "--gpus=2", *show)
        assert refused.code == 255 and "1 of 4 are free" in refused.err and "GPU 1: in use" in refused.err
    finally:
        stopped = box("jobs", "box", "--stop", job, "--json")
    assert stopped.host["jobs"][0]["gpus"] == [0, 2]
    assert box("run", "box", "--gpus=3", *show).out == "0,2,3\n"
