"""Runs workloads on one cluster, in rounds."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import cycle, islice

from . import SetupError
from .checks import audit_discrepancy, discrepancy, needs_audit
from .clients import FRANZ_GO, OTTLA, RDKAFKA, Client
from .cluster import Cluster, Topic
from .drivers import DriverError, Drivers
from .restart import through_a_restart
from .results import Run
from .workloads import Route, Workload

# Small requests need many calls before the broker's JIT has compiled their path.
WARM_UP_RUNS = {
    "produce": 2,
    "consume": 2,
    "share": 4,
    "latency": 8,
    "steady": 8,
    "idle": 0,
    "transform": 2,
    "restart": 0,
}
# A topic with more partitions takes seconds to create, so one serves all rounds.
FEW_PARTITIONS = 100
# The Java driver needs one for each of its passes.
SHARE_GROUPS = 3


def usual_peer(workload: Workload) -> Client:
    """The peer that fills the workload's topic and warms up the broker. rdkafka has no share groups."""
    return FRANZ_GO if workload.mode == "share" else RDKAFKA


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@dataclass
class Bench:
    cluster: Cluster
    drivers: Drivers
    kept_topics: dict[str, Topic] = field(default_factory=dict)

    def warm_up(self, workloads: Sequence[Workload]) -> None:
        """Fills the topics to be read, and takes the broker once through each kind of work."""
        kinds: dict[tuple[str, str, Route], Workload] = {}
        for workload in workloads:
            kinds.setdefault((workload.mode, workload.codec, workload.route), workload)
            if workload.reads_filled_topic or workload.partitions > FEW_PARTITIONS:
                say(f"preparing {workload.name}")
                self.kept_topics[workload.name] = self._prepare(workload)
        say("warming up")
        for workload in kinds.values():
            # In turns, so that the JIT is not trained on one client's requests.
            pair = (usual_peer(workload), OTTLA)
            clients = [client for client in pair if client in workload.clients] or [OTTLA]
            for client in islice(cycle(clients), WARM_UP_RUNS[workload.mode]):
                if not (run := self.run(workload, client)).figures:
                    raise SetupError(f"warming up for {workload.name}, {client.name} {run}")

    def rounds(self, workloads: Sequence[Workload], count: int) -> Iterator[tuple[Workload, Client, Run]]:
        """Each round runs everything once, so that a slow minute touches only one run of each."""
        for number in range(count):
            for workload in workloads:
                # No client is always the first.
                for client, run in self._round(workload, workload.clients[:: -1 if number % 2 else 1]):
                    say(f"round {number + 1}  {workload.name:23} {client.name:13} {run}")
                    yield workload, client, run

    def _round(self, workload: Workload, clients: Sequence[Client]) -> Iterable[tuple[Client, Run]]:
        if workload.mode == "restart":
            return through_a_restart(self.cluster, self.drivers, workload, clients)
        return ((client, self.run(workload, client)) for client in clients)

    def run(self, workload: Workload, client: Client) -> Run:
        environment = self.cluster.environment(workload.route) | self.drivers.environment(workload)
        if workload.mode == "share":
            environment["SHARE_GROUPS"] = ",".join(
                self.cluster.create_share_group() for _ in range(SHARE_GROUPS)
            )
        with ExitStack() as stack:
            output = topic = self.kept_topics.get(workload.name) or stack.enter_context(
                self.cluster.topic(workload.partitions)
            )
            arguments = workload.arguments(self.cluster.bootstrap(workload.route), topic.name)
            if workload.mode == "transform":
                output = stack.enter_context(self.cluster.topic(workload.partitions))
                arguments.append(output.name)
            before = self.cluster.records_in(topic)
            try:
                figures = self.drivers.run(client, arguments, environment)
            except DriverError as error:
                return Run(crash=str(error))
            after = self.cluster.records_in(topic)
            if loss := discrepancy(workload, client, after - before, figures.pop("checksum")):
                return Run(failed_check=loss)
            if needs_audit(workload) and (loss := self._audit(workload, client, output)):
                return Run(failed_check=loss)
            if workload.mode == "idle":
                figures["core_percent"] = 100 * figures["cpu_s"] / figures["wall_s"]
            else:
                figures["cpu_ns"] = 1e9 * figures["cpu_s"] / workload.count
                figures["million_per_s"] = workload.count / figures["wall_s"] / 1e6
                figures["stored_bytes"] = self.cluster.bytes_in(topic) / after
            return Run(figures)

    def _audit(self, workload: Workload, client: Client, output: Topic) -> str | None:
        """rdkafka reads all that the client wrote, with `read_committed`."""
        self.cluster.wait_for_markers(output)
        arguments = ["audit", self.cluster.bootstrap(Route.PLAIN), output.name]
        try:
            figures = self.drivers.run(RDKAFKA, arguments, self.drivers.environment(workload))
        except DriverError as error:
            return f"rdkafka could not read the output: {error}"
        return audit_discrepancy(workload, client, figures["checksum"])

    def _prepare(self, workload: Workload) -> Topic:
        topic = self.cluster.create_topic(workload.partitions)
        if workload.reads_filled_topic:
            # Every client can read a peer's batches, and ottla's would be shaped to suit ottla.
            peer = usual_peer(workload)
            fill = replace(workload, mode="produce", count=workload.count - 1)
            arguments = fill.arguments(self.cluster.bootstrap(Route.PLAIN), topic.name)
            try:
                self.drivers.run(
                    peer, arguments, self.drivers.environment(replace(fill, rdkafka_settings=""))
                )
            except DriverError as error:
                raise SetupError(f"{peer.name} could not fill {workload.name}'s topic: {error}") from error
            if (held := self.cluster.records_in(topic)) != workload.count:
                raise SetupError(f"the topic of {workload.name} has {held} records, not {workload.count}")
        return topic
