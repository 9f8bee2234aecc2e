"""The report, in Markdown."""

from collections.abc import Iterable, Sequence

from .clients import CLIENTS, COMPARED, OTTLA, Client
from .results import Results
from .targets import ENOUGH_ROUNDS, TARGETS, Outcome, Target
from .workloads import (
    CONSUME,
    EXACTLY_ONCE,
    LATENCY,
    PRODUCE,
    RESTART,
    SERVICE,
    SHARE,
    STEADY,
    THROUGHPUT,
    Workload,
)

# The name and the format of each figure.
FIGURES = {
    "cpu_ns": ("CPU per record, ns", ",.0f"),
    "million_per_s": ("million records a second", ".2f"),
    "rss_mib": ("peak memory, MiB", ",.1f"),
    "p50_us": ("p50, µs", ",.0f"),
    "p99_us": ("p99, µs", ",.0f"),
    "stored_bytes": ("stored bytes per record", ".1f"),
    "core_percent": ("% of a core", ".2f"),
    "gap_ms": ("longest gap, ms", ",.0f"),
    "duplicates": ("duplicates", ",.0f"),
}
STORED = ("produce-100", "produce-100-lz4", "produce-100-zstd", "produce-service")


def report(results: Results) -> str:
    def across(figure: str, workloads: Sequence[Workload], clients: Sequence[Client] = COMPARED) -> str:
        columns = {_title(workload.name): (workload.name, figure) for workload in workloads}
        return _clients_table(results, columns, clients)

    def of(workloads: Sequence[Workload], *figures: str) -> str:
        columns = {
            (f"{_title(workload.name)}: " if len(workloads) > 1 else "") + FIGURES[figure][0]: (
                workload.name,
                figure,
            )
            for workload in workloads
            for figure in figures
        }
        return _clients_table(results, columns, CLIENTS)

    stored = [workload for workload in (*THROUGHPUT, *SERVICE) if workload.name in STORED]
    variants = [client for client in CLIENTS if client not in COMPARED]
    sections = {
        "CPU per record, in nanoseconds": across("cpu_ns", THROUGHPUT),
        "Million records a second": across("million_per_s", THROUGHPUT),
        "Peak memory, in MiB": across("rss_mib", THROUGHPUT),
        "Stored bytes per record": across("stored_bytes", stored),
        "Other ways to call a client: CPU per record, in nanoseconds": across(
            "cpu_ns", (PRODUCE, CONSUME), variants
        ),
        "A steady load, from send to handler": of(STEADY, "cpu_ns", "p50_us", "p99_us"),
        "A realistic service": of(SERVICE, "cpu_ns", "million_per_s", "rss_mib"),
        "Exactly once": of([EXACTLY_ONCE], "cpu_ns", "million_per_s", "rss_mib"),
        "A rolling restart": of([RESTART], "gap_ms", "duplicates"),
        "A share group": of([SHARE], "cpu_ns", "million_per_s", "rss_mib"),
        "One send at a time": of([LATENCY], "p50_us", "p99_us", "rss_mib"),
        "Targets": _targets_table(results),
        "Failed runs": _failures(results),
    }
    return "\n\n".join(
        [_summary(results), *(f"### {title}\n\n{body}" for title, body in sections.items() if body)]
    )


def _title(workload: str) -> str:
    return workload.replace("-", " ")


def _summary(results: Results) -> str:
    rounds = sorted({len(series.runs) for series in results.series.values()})
    starts = sorted({series.started for series in results.series.values()})
    processors = sorted({series.processor for series in results.series.values()})
    text = (
        f"Medians of {' or '.join(map(str, rounds))} round(s) on {' or '.join(processors)}, "
        f"from the run(s) started {', '.join(starts)}."
    )
    if not all(target.is_settled(results) for target in TARGETS if target.outcome(results)):
        text += f" A verdict is provisional unless each client has {ENOUGH_ROUNDS} good rounds from one run."
    return text


def _table(head: Sequence[str], rules: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([f"| {' | '.join(head)} |", f"|{'|'.join(rules)}|", *body]) if body else ""


def _cell(results: Results, workload: str, client: Client, figure: str) -> str:
    failures = sum(not run.figures for run in results.runs(workload, client))
    median = results.median(workload, client, figure)
    if median is None:
        return "failed" if failures else "-"
    return format(median, FIGURES[figure][1]) + (f" ({failures} failed)" if failures else "")


def _clients_table(results: Results, columns: dict[str, tuple[str, str]], clients: Sequence[Client]) -> str:
    rows = []
    for client in clients:
        cells = [_cell(results, workload, client, figure) for workload, figure in columns.values()]
        if set(cells) != {"-"}:
            rows.append([client.label, *cells])
    return _table(["", *columns], ["---", *["--:"] * len(columns)], rows)


def _target_row(results: Results, target: Target, outcome: Outcome) -> list[str]:
    name, style = FIGURES[target.figure]
    subject = _title(target.workload)
    if target.client != OTTLA:
        subject += ", " + target.client.label.removeprefix(f"{OTTLA.label}, ")
    ours = _cell(results, target.workload, target.client, target.figure)
    limit = f"{target.relation} {target.limit:g}"
    base = "-"
    if outcome.base:
        where = f", {_title(target.base_workload)}" if target.base_workload else ""
        base = f"{outcome.base[0]:{style}} ({outcome.base[1].label}{where})"
    return [
        subject,
        name,
        ours,
        base,
        f"{outcome.reached:.3f}",
        limit,
        ("met" if outcome.is_met else "**missed**") + ("" if target.is_settled(results) else ", provisional"),
    ]


def _targets_table(results: Results) -> str:
    head = ["Workload", "Figure", "ottla", "Beside", "Reached", "Target", ""]
    rules = ["---", "---", "--:", "---", "--:", "---", "---"]
    rows = (
        _target_row(results, target, outcome) for target in TARGETS if (outcome := target.outcome(results))
    )
    return _table(head, rules, rows)


def _failures(results: Results) -> str:
    return "\n".join(
        f"- {series.client} in {series.workload}, round {number}: {run}"
        for series in results.series.values()
        for number, run in enumerate(series.runs, 1)
        if not run.figures
    )
