"""Takes all clients through the same rolling restart, each on a topic of its own."""

import time
from collections.abc import Sequence
from contextlib import ExitStack

from .clients import Client
from .cluster import Cluster, Topic
from .drivers import DriverError, Drivers, Running
from .results import Run
from .workloads import Workload

# The load goes on for this long after the last broker is back.
AFTERMATH_SECONDS = 1


def through_a_restart(
    cluster: Cluster, drivers: Drivers, workload: Workload, clients: Sequence[Client]
) -> list[tuple[Client, Run]]:
    with ExitStack() as stack:
        topics = [stack.enter_context(cluster.topic(workload.partitions)) for _ in clients]
        bootstrap, environment = cluster.bootstrap(workload.route), drivers.environment(workload)
        started = [
            stack.enter_context(drivers.start(client, workload.arguments(bootstrap, topic.name), environment))
            for client, topic in zip(clients, topics, strict=True)
        ]
        for driver in started:
            driver.wait_until_ready()
        # All are measured over the same time, though some were ready long before others.
        for driver in started:
            driver.discard_gaps()
        cluster.restart_each_broker()
        time.sleep(AFTERMATH_SECONDS)
        return [
            (client, _finish(cluster, topic, driver))
            for client, topic, driver in zip(clients, topics, started, strict=True)
        ]


def _finish(cluster: Cluster, topic: Topic, driver: Running) -> Run:
    """The driver itself fails unless each record that it sent has come, in order."""
    try:
        figures = driver.finish()
    except DriverError as error:
        return Run(crash=str(error))
    if (stored := cluster.records_in(topic)) != (sent := figures.pop("checksum")):
        return Run(failed_check=f"the log has {stored} records, not {sent:.0f}")
    return Run(figures)
