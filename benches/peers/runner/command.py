"""Benchmark ottla beside other Kafka clients, and print the tables in Markdown.

A run with --only or --clients replaces just those figures among the saved ones.
The exit status is 1 if ottla failed, or if any client's records did not all arrive.
"""

import argparse
import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from . import PACKAGE, REPOSITORY, SetupError, baseline, cluster
from .chart import chart
from .clients import CLIENTS, OURS
from .drivers import DriverError, Drivers
from .measure import Bench, say
from .results import Results
from .tables import report
from .targets import ENOUGH_ROUNDS
from .workloads import WORKLOADS, Workload


def _some_of(known: Sequence[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is none of {', '.join(known)}")
        return text.split(",")

    return names


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    workloads, clients = [workload.name for workload in WORKLOADS], [client.name for client in CLIENTS]
    add("--only", type=_some_of(workloads), metavar="WORKLOAD,...", help=", ".join(workloads))
    add("--clients", type=_some_of(clients), metavar="CLIENT,...", help=", ".join(clients))
    add("--rounds", type=int, default=ENOUGH_ROUNDS, help="default: %(default)s")
    add("--baseline", metavar="REVISION", help="also run that commit's ottla, and print only the comparison")
    add("--report", action="store_true", help="measure nothing, and report the saved runs")
    add("--no-build", action="store_true", help="use the drivers as they were last built")
    add("--port", type=int, default=19790, help="the first of 72 loopback ports; default: %(default)s")
    add(
        "--target-dir",
        type=Path,
        default=os.environ.get("CARGO_TARGET_DIR") or PACKAGE / "target",
        help="where the drivers are built; default: CARGO_TARGET_DIR, or target beside this command",
    )
    add("--ottla-target-dir", type=Path, help="another one for ottla's driver and the proxy")
    add("--results", type=Path, help="the raw runs; default: results.json in the target directory")
    add(
        "--chart",
        type=Path,
        default=REPOSITORY / "docs/performance.svg",
        help="default: docs/performance.svg",
    )
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not 1024 <= options.port <= 65535 - cluster.PROXY_PORT:
        parser.error("--port is out of range")
    default_results = "baseline.json" if options.baseline else "results.json"
    options.results = options.results or options.target_dir / default_results
    return options


def _chosen(options: argparse.Namespace) -> list[Workload]:
    chosen = []
    for workload in WORKLOADS:
        clients = tuple(
            client for client in workload.clients if not options.clients or client.name in options.clients
        )
        if clients and (not options.only or workload.name in options.only):
            workload = replace(workload, clients=clients)
            chosen.append(baseline.with_twins(workload) if options.baseline else workload)
    if not chosen:
        raise SetupError("none of those clients runs any of those workloads")
    return chosen


def _measure(options: argparse.Namespace) -> Results:
    chosen = _chosen(options)
    is_subset = (options.only or options.clients) and not options.baseline
    results = Results.load(options.results) if is_subset and options.results.exists() else Results()
    drivers = Drivers(
        options.target_dir.resolve(), (options.ottla_target_dir or options.target_dir).resolve()
    )
    if not options.no_build:
        drivers.build({client.driver for workload in chosen for client in workload.clients})
    if options.baseline:
        drivers.build_baseline(options.baseline)
    drivers.write_corpus()
    started = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    for layout in cluster.LAYOUTS:
        if workloads := [workload for workload in chosen if workload.route in layout]:
            say(f"starting Kafka for {', '.join(workload.name for workload in workloads)}")
            with cluster.running(layout, options.port, drivers.proxy) as kafka:
                bench = Bench(kafka, drivers)
                bench.warm_up(workloads)
                for workload, client, run in bench.rounds(workloads, options.rounds):
                    results.add(workload.name, client, started, run)
                    results.save(options.results)
    return results


def _has_failed(results: Results) -> bool:
    ours = {client.name for client in OURS}
    return any(
        run.failed_check or (run.crash and series.client in ours)
        for series in results.series.values()
        for run in series.runs
    )


def main() -> int:
    options = _options()
    # Stops the cluster on the way out, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        results = Results.load(options.results) if options.report else _measure(options)
        if not results.series:
            raise SetupError(f"{options.results} holds no runs")
        if options.baseline:
            print(baseline.comparison(results, options.baseline))
        else:
            print(report(results))
            if drawing := chart(results):
                options.chart.write_text(drawing)
    except (SetupError, DriverError, OSError, subprocess.CalledProcessError) as error:
        say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    if _has_failed(results):
        say("error: ottla failed, or records went missing; see the failed runs")
        return 1
    return 0
