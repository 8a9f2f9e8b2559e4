import pytest

from gpuboot.agent import profiles


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("export CUDA_HOME=/cuda\nexport LD_LIBRARY_PATH=$CUDA_HOME/stubs:$LD_LIBRARY_PATH", "/cuda/stubs:"),
        (
            'export LD_LIBRARY_PATH=/a\nLD_LIBRARY_PATH="/b${LD_LIBRARY_PATH:+:${LD_LIBRARY_PATH}}"  # c',
            "/b:/a",
        ),
        ("LD_LIBRARY_PATH='/$a'\nexport LD_LIBRARY_PATH\r\n", "/$a"),
        ("case $- in\n *i*) ;;\nesac\nif x; then y; fi\nf() { :; }\nexport LD_LIBRARY_PATH=/a", "/a"),
        ("export A=1 LD_LIBRARY_PATH=/a B=2", "/a"),
        ("export LD_LIBRARY_PATH=/a:$UNSEEN/lib  # it's $(so)", "/a"),
        ("LD_LIBRARY_PATH=/not-exported", None),
        ("function cpu { # no gpu\nexport LD_LIBRARY_PATH=\n}", None),
        ("export LD_LIBRARY_PATH=\nexport LD_LIBRARY_PATH=$(echo 0)", None),
        ("export LD_LIBRARY_PATH=$SLURM_LOCALID", None),
        ("cat <<'END'\nexport LD_LIBRARY_PATH=/a\nEND\nalias x='a\nexport LD_LIBRARY_PATH=/b\n'", None),
        ("[ -d /a ] && \\\nexport LD_LIBRARY_PATH=/a\n[ -d /b ] &&\nexport LD_LIBRARY_PATH=/b", None),
        ("export LD_LIBRARY_PATH=/a\nexport A=1; unset LD_LIBRARY_PATH", None),
        ("if false; then\nexport LD_LIBRARY_PATH=/a\nfi\nold() {\nexport LD_LIBRARY_PATH=/b\n}", None),
        ("# export LD_LIBRARY_PATH=/a\nexport LD_LIBRARY_PATH=$(touch ran)", None),
        ("export LD_LIBRARY_PATH=/a\nunset LD_LIBRARY_PATH", None),
    ],
)
def test_what_a_profile_exports(tmp_path, monkeypatch, text, value):
    (tmp_path / "profile").write_text(text)
    monkeypatch.setattr(profiles, "_files", lambda: [str(tmp_path / "profile")])
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    assert profiles.variables(True).get("LD_LIBRARY_PATH", {}).get("value") == value
    assert "LD_LIBRARY_PATH" not in profiles.variables(False)
