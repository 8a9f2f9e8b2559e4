"""Takes names, addresses, serial numbers and secrets out of a snapshot, and keeps its verdict."""

from __future__ import annotations

import copy
import json
import re
from typing import Any

from gpuboot.agent.secrets import scrub
from gpuboot.snapshots import Sections

REDACTED = "redacted"
# daemon.json may hold proxy passwords and log tokens. Only the values that gpuboot reads are kept.
_DAEMON_KEYS = ("features", "live-restore", "default-runtime", "exec-opts")
_XML_SECRETS = re.compile(
    r"<(serial|chassis_serial_number|pdi|process_name|gpu_fabric_guid|clusterUuid)>[^<]*<"
)
_IPV4 = re.compile(r"(?<=[/@,=])\d{1,3}(?:\.\d{1,3}){3}(?![\w.+-])")
_UUID = re.compile(r"(?<=GPU-|MIG-)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def redact(sections: Sections) -> Sections:
    sections = copy.deepcopy(sections)
    system = sections["system"]
    host, user = system["hostname"], system["user"]
    system["hostname"] = REDACTED
    system["user"] = "root" if user == "root" else "user"
    system["proxies"] = dict.fromkeys(system["proxies"], f"http://{REDACTED}")
    for process in sections.get("processes", {}).get("table", ()):
        process["user"] = "root" if process["user"] == "root" else "user"
    _redact_docker(sections.get("docker", {}))
    sections.get("nvidia_smi", {}).pop("owners", None)
    log = sections.get("kernel_log", {})
    if "text" in log:
        log["text"] = re.sub(r"(?i)(serial number(?::| is) |name=)[^,\s]+", rf"\1{REDACTED}", log["text"])
    for environment in (
        sections.get("environment", {}),
        *sections.get("other_environments", {}).get("found", ()),
    ):
        if environment.get("activate"):  # people export their tokens in there
            environment["activate"] = "\n".join(re.findall(r"(?m)^.*# gpuboot$", environment["activate"]))
    sources = sections.get("apt", {}).get("sources", {})
    sources.update({path: re.sub(r"(?m)#.*$", "#", text) for path, text in sources.items()})

    uuids: dict[str, str] = {}
    names = {system["home"]: "/home/user"} if user != "root" and system["home"] != "/" else {}

    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            return {clean(key): clean(item) for key, item in value.items()}
        if isinstance(value, list):
            return [clean(item) for item in value]
        if not isinstance(value, str):
            return value
        text = _IPV4.sub("0.0.0.0", _XML_SECRETS.sub(rf"<\1>{REDACTED}<", scrub(value)))
        text = _UUID.sub(lambda m: uuids.setdefault(m[0], f"00000000-0000-0000-0000-{len(uuids):012}"), text)
        for name, replacement in names.items():
            text = re.sub(rf"(?<![\w/]){re.escape(name)}\b", replacement, text)
        return text

    # Programs name the host and the user in their complaints. Elsewhere the same words may be
    # facts: many hosts and users are called "ubuntu".
    probe = sections.get("sudo", {}).get("probe")
    if probe:
        probe["err"] = re.sub(rf"\b({re.escape(host)}|{re.escape(user)})\b", REDACTED, probe["err"])
    result: Sections = clean(sections)
    return result


def _redact_docker(docker: dict[str, Any]) -> None:
    for number, container in enumerate(docker.get("containers") or (), 1):
        container["name"] = f"container-{number}"
    if not (docker.get("config") or "").strip():
        return
    try:
        config = dict(json.loads(docker["config"]))
    except (ValueError, TypeError):
        docker["config"] = f"({REDACTED}: not a JSON object)"
        return
    kept = {key: value if key in _DAEMON_KEYS else REDACTED for key, value in config.items()}
    if isinstance(config.get("runtimes"), dict):
        kept["runtimes"] = {name: {} for name in config["runtimes"]}
    docker["config"] = json.dumps(kept)
