#!/bin/sh
# Drains this node when a GPU fails. It needs gpuboot on the node, and in slurm.conf:
#
#   HealthCheckProgram=/etc/slurm/health-check.sh
#   HealthCheckInterval=300
#
# It never resumes a node: that is for whoever has looked at it.
PATH=/opt/gpuboot/bin:/usr/local/bin:/usr/bin:/bin

node=$(scontrol show node "$SLURMD_NODENAME") || exit 1
echo "$node" | grep -q '^ *State=.*DRAIN' && exit 0 # someone else's reason stays
echo "$node" | grep -q '^ *Gres=.*gpu' || set -- --ignore no-nvidia-gpu # Slurm runs this on every node

# Slurm ends a health check after 60 s.
report=$(gpuboot check --json --quiet --timeout 12s --since 1h "$@")
[ $? = 1 ] || exit 0

reason=$(echo "$report" | python3 -I -c '
import json, sys
findings = json.load(sys.stdin)["hosts"][0]["findings"]
print(*dict.fromkeys(each["id"] for each in findings if each["severity"] == "fail"), sep=", ")') || exit 1

scontrol update nodename="$SLURMD_NODENAME" state=drain reason="gpuboot: $reason"
