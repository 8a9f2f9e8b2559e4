"""Runs the agent's proofs on a host."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from gpuboot.hosts.exchange import AgentError
from gpuboot.hosts.host import Host
from gpuboot.model.calls import Call
from gpuboot.model.limits import GPU_SECONDS
from gpuboot.model.operator import Operator


@dataclass(frozen=True)
class Prover:
    host: Host
    operator: Operator

    def run(self, what: str, proof: Call[dict[str, Any]], root: bool = False) -> dict[str, Any]:
        """A proof that could not run answers with its error, so that it is judged like any other."""
        self.operator.working("proof", what)
        try:
            return self.host.call(proof, limit=3 * GPU_SECONDS + 4 * proof.args["timeout"], root=root)
        except AgentError as error:
            return {"error": error.message}
