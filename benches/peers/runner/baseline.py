"""Compares ottla with an earlier commit of itself, in the same run."""

from dataclasses import replace

from .clients import CLIENTS, OTTLA, Client
from .results import Results
from .workloads import WORKLOADS, Workload

DRIVER = "baseline"


def twin(client: Client) -> Client:
    """The same way of calling ottla, on the earlier commit."""
    return replace(client, name=f"{client.name}-before", driver=DRIVER)


def with_twins(workload: Workload) -> Workload:
    twins = (twin(client) for client in workload.clients if client.driver == OTTLA.driver)
    return replace(workload, clients=(*workload.clients, *twins))


def comparison(results: Results, revision: str) -> str:
    lines = [f"| CPU per record, ns | {revision} | now | ratio |", "|---|--:|--:|--:|"]
    for workload in WORKLOADS:
        for client in CLIENTS:
            before, now = (results.median(workload.name, one, "cpu_ns") for one in (twin(client), client))
            if before and now:
                name = workload.name + client.label.removeprefix(OTTLA.label)
                lines.append(f"| {name} | {before:,.0f} | {now:,.0f} | {now / before:.3f} |")
    return "\n".join(lines)
