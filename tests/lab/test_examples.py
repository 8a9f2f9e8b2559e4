"""The files in examples/, against the real Slurm, Ansible, systemd and node_exporter."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab.host import H100
from tests.lab.installing import install_gpuboot
from tests.lab.tools import put, run
from tests.support import ROOT, wait_until

pytestmark = pytest.mark.lab
EXAMPLES = ROOT / "examples"
SLURM_CONF = """\
ClusterName=lab
SlurmctldHost=labhost
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
ProctrackType=proctrack/linuxproc
MpiDefault=none
HealthCheckProgram=/opt/examples/slurm/health-check.sh
HealthCheckInterval=%d
NodeName=gpu01 NodeHostname=labhost NodeAddr=127.0.0.1
PartitionName=gpus Nodes=ALL Default=YES
"""


@pytest.fixture
def node(boot):
    host = boot(gpus=[H100, H100])
    host.install_driver()
    install_gpuboot(host)
    run("cp", "-r", EXAMPLES, host.root / "opt")
    return host


def test_slurm_runs_the_probe_and_drains_a_bad_node(node):
    put(node.root / "etc/slurm/slurm.conf", SLURM_CONF % 5)
    put(node.root / "etc/slurm/cgroup.conf", "CgroupPlugin=disabled\n")
    node.install("slurm-wlm")

    def state():
        return node.sh("sinfo --noheader --format='%T %E'", check=False)

    def logs():
        return state() + node.sh("journalctl --lines=30 -u slurmd -u slurmctld")

    wait_until(lambda: state() == "idle none", logs)
    report = node.sh("PATH=/opt/gpuboot/bin:$PATH /opt/examples/slurm/check-nodes.sh --nodes=1", "guest")
    assert (
        report.startswith("gpu01 ") and "matmul correct on 2 of 2 GPUs" in report and state() == "idle none"
    )
    node.sh(
        "unshare --mount sh -ec 'mount -t tmpfs none /sys/bus/pci/devices; mount --bind /dev/null /usr/bin/nvidia-smi;"
        "STANDIN_NVIDIACTL=/none SLURMD_NODENAME=gpu01 /opt/examples/slurm/health-check.sh'"
    )
    assert state() == "idle none", "a node with no GPU in its Gres may have none"
    node.set_gpu(1, fault="wrong")
    wait_until(lambda: state() == "drained gpuboot: matmul-wrong", logs)


def test_ansible_collects_what_check_would_see(node):
    node.set_gpu(1, fault="wrong")
    node.sh("sed -i 1d /home/guest/.bashrc")  # Ansible takes no greeting from a login
    folder = node.config.parent
    put(
        folder / "inventory",
        "web\n[gpus]\ndead ansible_host=127.0.0.1 ansible_port=1\nlab ansible_user=guest\n",
    )
    env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "LC_ALL": "C.UTF-8"}
    env |= {"HOME": str(folder), "TMPDIR": str(folder), "ANSIBLE_SSH_ARGS": f"-F {folder}/ssh_config"}
    argv = [
        "nsenter",
        f"--net=/run/netns/{node.outside}",
        "ansible-playbook",
        "-i",
        "inventory",
        "-l",
        "gpus",
    ]
    played = subprocess.run(
        [*argv, EXAMPLES / "ansible/check.yml"],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert played.returncode and "2 hosts: 1 with no verdict, 1 failed." in played.stdout, (
        played.stdout + played.stderr
    )
    assert not list(folder.glob("gpuboot-*"))

    collected = folder / "lab.json"
    put(collected, node.sh("/opt/gpuboot/bin/gpuboot export probe | https_proxy=PLANTED python3 -", "guest"))
    assert "PLANTED" not in collected.read_text()
    saved, live = (node.gpuboot("check", "--json", *each) for each in (["--from", collected], ["guest@lab"]))
    assert (saved.host["name"], saved.findings.keys(), saved.proofs) == (
        "labhost",
        live.findings.keys(),
        live.proofs,
    )

    node.set_gpu(1, fault="slow")
    node.sh("/opt/gpuboot/bin/gpuboot export probe --level full -o /tmp/probe")
    put(folder / "full.json", node.sh("/tmp/probe", "guest"))
    assert "slow-memory" in node.gpuboot("check", "--json", "--from", "full.json").findings
    assert json.loads((folder / "full.json").read_text())["host"] == "labhost"


def test_a_timer_feeds_node_exporter(node):
    node.set_gpu(1, fault="wrong")
    node.install("prometheus-node-exporter", "promtool")
    node.sh(
        "cp /opt/examples/prometheus/gpuboot-check.* /etc/systemd/system; systemctl enable --now gpuboot-check.timer"
    )
    scrape = "python3 -c 'from urllib.request import *; print(urlopen(\"http://127.0.0.1:9100/metrics\").read().decode())'"
    wait_until(lambda: "gpuboot_" in node.sh(scrape, check=False), lambda: node.sh("journalctl --lines=30"))
    metrics = node.sh(scrape)
    assert 'gpuboot_finding{gpu="1",host="localhost",id="matmul-wrong",severity="fail"} 1' in metrics
    assert "node_textfile_scrape_error 0" in metrics
    node.sh(
        f"{scrape} | grep gpuboot_ | promtool check metrics; promtool check rules /opt/examples/prometheus/alerts.yml"
    )
    node.sh("promtool check metrics < /var/lib/prometheus/node-exporter/gpuboot.prom")
    assert node.sh("systemctl is-failed gpuboot-check", check=False) != "failed"
