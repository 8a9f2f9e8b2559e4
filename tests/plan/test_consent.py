import pytest

from tests.made_up_hosts import H100, Host, action, ran


def waiting_for_a_reboot():
    """A host that needs a reboot, with nothing running but gpuboot's own login."""
    host = Host(H100).driver_on_disk().nouveau()
    return host.process("sshd", own=True).process("python3", 100, own=True)


def below_dockerd(name, **traits):
    return waiting_for_a_reboot().process("dockerd", daemon=True).process(name, 102, **traits)


@pytest.mark.parametrize(
    ("host", "named"),
    [
        (waiting_for_a_reboot(), None),
        (waiting_for_a_reboot().process("dpkg-query", 101, own=True), None),
        (waiting_for_a_reboot().process("agetty").process("cron", daemon=True), None),
        (waiting_for_a_reboot().process("nvidia-persiste", gpu=True), None),
        (waiting_for_a_reboot().process("nvidia-gridd", gpu=True).process("dcgm-exporter", gpu=True), None),
        (waiting_for_a_reboot().process("cloudflared", service="cloudflared.service"), None),
        (waiting_for_a_reboot().process("nginx", daemon=True).process("nginx", 102), None),
        (waiting_for_a_reboot().process("systemd").process("pipewire", 102, user_service=True), None),
        (waiting_for_a_reboot().process("mandb", service="man-db.service"), None),
        # Docker 26.1 asks its init and its default runtime for their versions at each `docker info`.
        (below_dockerd("runc"), None),
        (below_dockerd("docker-init"), None),
        (below_dockerd("nvidia-containe"), None),
        (below_dockerd("runc", matches=["a Docker build"]), "a Docker build: runc"),
        (below_dockerd("runc").process("make", 103), "make"),
        (below_dockerd("unpigz"), "unpigz"),
        (waiting_for_a_reboot().process("runc"), "runc"),
        (waiting_for_a_reboot().process("train", gpu=True), "train (ann, pid 102) on a GPU"),
        (waiting_for_a_reboot().process("ollama", daemon=True, gpu=True), "ollama"),
        (waiting_for_a_reboot().process("never-heard-of"), "never-heard-of"),
        (waiting_for_a_reboot().process("dpkg", service="apt-daily-upgrade.service"), "dpkg"),
        (
            waiting_for_a_reboot()
            .process("cron", daemon=True)
            .process("cron", 102)
            .process("tar", 103, service="cron.service"),
            "cron.service: tar",
        ),
        (
            waiting_for_a_reboot().process("sh", matches=["gpuboot run"]).process("sleep", 102),
            "gpuboot run: sleep",
        ),
        (waiting_for_a_reboot().process("sshd").process("rsync", 102), "rsync"),
        (waiting_for_a_reboot().process("slurmstepd", matches=["a scheduler's job"]), "a scheduler's job"),
        (waiting_for_a_reboot().docker(containers=["db"], LiveRestoreEnabled=True), "container db"),
        (waiting_for_a_reboot().set("processes", unavailable="no answer"), "processes"),
        (waiting_for_a_reboot().set("processes", as_root=False), "only root can see"),
        (waiting_for_a_reboot().docker().set("docker", containers=None), "could not be listed"),
    ],
)
def test_yes_reboots_only_an_idle_host(host, named):
    reboot = action(host.plan("driver", yes=True), "driver/reboot")
    if named is None:
        assert reboot.runnable
    else:
        assert named in reboot.withheld[0]
    assert action(host.plan("driver", interrupt=True), "driver/reboot").runnable


@pytest.mark.parametrize("flags", [{"is_local": True}, {"no_reboot": True}])
def test_interrupt_does_not_override_a_ban_on_rebooting(flags):
    assert action(waiting_for_a_reboot().plan("driver", interrupt=True, **flags), "driver/reboot").withheld


def test_without_root_only_pytorch_runs():
    plan = Host(H100).plan(no_root=("sudo is not installed", "Ask."))
    assert [each.key for each in plan.actions if each.runnable] == ["torch/install"]


@pytest.mark.parametrize(
    ("probe", "mode"),
    [
        (ran(), "passwordless"),
        (None, "none"),
        (ran(code=1, err="sudo: a password is required"), "password"),
        (ran(code=1, err="sudo-rs: interactive authentication is required"), "password"),
        (ran(code=1, err="sudo: sorry, you must have a tty to run sudo"), "none"),
    ],
)
def test_reading_sudo(probe, mode):
    assert Host().set("sudo", probe=probe).facts.sudo.mode == mode


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda host: host.process("vim"), None),
        (lambda host: host.process("fail2ban-server", daemon=True, unseen=True), None),
        (
            lambda host: host.process("python", in_environment=True),
            "python (ann, pid 100) in the environment",
        ),
        (lambda host: host.process("ray::worker", unseen=True), "whose files only root can see"),
        (lambda host: host.set("processes", all_listed=False), "processes that only root can see"),
    ],
)
def test_without_root_what_cannot_be_seen_keeps_pytorch_as_it_is(change, named):
    host = Host(H100).working().venv(torch="2.14.1+cu130").set("processes", as_root=False)
    install = action(change(host).plan("torch", torch="cu126", yes=True), "torch/install")
    assert install.runnable if named is None else named in install.withheld[0]


def test_a_snapshot_of_the_first_release_is_judged_by_what_it_has():
    def process(pid, name, parent=1, **traits):
        flags = dict.fromkeys(("terminal", "in_session", "agent", "gpu", "in_environment"), False)
        return {"pid": pid, "parent": parent, "user": "ann", "name": name, "matches": [], **flags, **traits}

    table = [process(2, "cron"), process(3, "bash", terminal=True), process(4, "python3", 3, agent=True)]
    host = Host(H100).driver_on_disk().nouveau().set("processes", table=table)
    assert action(host.plan("driver"), "driver/reboot").runnable
    table.append(process(5, "train", in_session=True))
    assert "running: train (ann, pid 5)" in action(host.plan("driver"), "driver/reboot").withheld[0]
