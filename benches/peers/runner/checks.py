"""Whether every record of a run arrived."""

from .clients import JAVA, Client
from .corpus import DROPPED_BYTES, checksum
from .workloads import Workload

# Records that the drivers send before their meters start.
WARM_UP = {"produce": 1, "latency": 1000, "steady": 5000}
# The Java driver instead repeats its whole job, or in `steady` sends more.
JAVA_WARM_UP_PASSES = {"produce": 2, "latency": 8, "transform": 2}
JAVA_STEADY_WARM_UP = 60_000


def _passes(workload: Workload, client: Client) -> int:
    return 1 + (JAVA_WARM_UP_PASSES.get(workload.mode, 0) if client == JAVA else 0)


def _checksum(workload: Workload, count: int) -> int:
    return checksum(count, workload.value_bytes, workload.is_service)


def _filled_checksum(workload: Workload) -> int:
    # The driver that filled the topic sent record 0 twice.
    return _checksum(workload, 1) + _checksum(workload, workload.count - 1)


def records_written(workload: Workload, client: Client) -> int:
    """To the workload's own topic."""
    if workload.mode not in WARM_UP:
        return 0
    if client != JAVA:
        return workload.count + WARM_UP[workload.mode]
    if workload.mode == "steady":
        return workload.count + WARM_UP[workload.mode] + JAVA_STEADY_WARM_UP
    return workload.count * _passes(workload, client)


def expected_checksum(workload: Workload) -> int:
    if workload.mode in ("consume", "share"):
        return _filled_checksum(workload)
    return _checksum(workload, workload.count) if workload.mode == "steady" else 0


def discrepancy(workload: Workload, client: Client, written: int, read_checksum: float) -> str | None:
    """`written` is how far the end offsets moved. A reader's checksum also covers how many it read."""
    if written != (due := records_written(workload, client)):
        return f"the log grew by {written} records, not {due}"
    if read_checksum != (due := expected_checksum(workload)):
        return f"the checksum is {read_checksum:.0f}, not {due}"
    return None


def needs_audit(workload: Workload) -> bool:
    """End offsets cannot tell which records were committed, or whether they have their headers."""
    return workload.mode == "transform" or (workload.mode == "produce" and workload.is_service)


def audit_discrepancy(workload: Workload, client: Client, read_checksum: float) -> str | None:
    """`read_checksum` covers all the committed records of the topic that the client wrote to."""
    if workload.mode == "transform":
        due = _passes(workload, client) * (_filled_checksum(workload) - workload.count * DROPPED_BYTES)
    else:
        warm_up = 0 if client == JAVA else WARM_UP[workload.mode]
        due = _passes(workload, client) * _checksum(workload, workload.count) + _checksum(workload, warm_up)
    return None if read_checksum == due else f"the output's checksum is {read_checksum:.0f}, not {due}"
