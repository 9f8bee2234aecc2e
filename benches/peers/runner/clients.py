"""The clients that are measured, and the ways of calling them."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Client:
    name: str
    label: str
    driver: str
    environment: dict[str, str] = field(default_factory=dict)


OTTLA = Client("ottla", "ottla", "ottla")
OTTLA_SINGLE = Client("ottla-single", "ottla, one at a time", "ottla", {"STYLE": "single"})
OTTLA_RUN = Client("ottla-run", "ottla, `run`", "ottla", {"STYLE": "run"})
OTTLA_CUSTOM = Client("ottla-custom", "ottla, custom partitioner", "ottla", {"STYLE": "custom"})
OTTLA_TASKS = Client("ottla-tasks", "ottla, 64 tasks", "ottla", {"STYLE": "tasks", "RUNTIME": "multi"})
OTTLA_MANY = Client("ottla-many", "ottla, `send_all`", "ottla", {"STYLE": "many"})
OTTLA_MULTI = Client("ottla-multi", "ottla, multi-thread runtime", "ottla", {"RUNTIME": "multi"})
RDKAFKA = Client("rdkafka", "rdkafka", "rdkafka")
RDKAFKA_ASYNC = Client("rdkafka-async", "rdkafka, async API", "rdkafka", {"STYLE": "future"})
DROP_IN = Client("drop-in", "ottla-rdkafka", "drop-in")
DROP_IN_ASYNC = Client("drop-in-async", "ottla-rdkafka, async API", "drop-in", {"STYLE": "future"})
BARNABAS_MANY = Client("barnabas-many", "barnabas, many at once", "barnabas", {"STYLE": "many"})
BARE = Client("bare", "bare loop", "bare")
FRANZ_GO = Client("franz-go", "franz-go", "franz-go")
JAVA = Client("java", "Java", "java")

NATIVE_RUST = (
    Client("confluent", "confluent-kafka", "confluent"),
    Client("kacrab", "kacrab", "kacrab"),
    Client("krafka", "krafka", "krafka"),
    Client("barnabas", "barnabas", "barnabas"),
)
RUST_PEERS = (RDKAFKA, RDKAFKA_ASYNC, *NATIVE_RUST)
PEERS = (*RUST_PEERS, FRANZ_GO, JAVA)
SHARE_PEERS = (FRANZ_GO, JAVA)
# The peers whose drivers have every mode but `share`.
MAIN_PEERS = (RDKAFKA, FRANZ_GO, JAVA)
# The rows of the table of all clients.
COMPARED = (OTTLA, *PEERS, BARE)
OTTLA_VARIANTS = (OTTLA_SINGLE, OTTLA_RUN, OTTLA_CUSTOM, OTTLA_TASKS, OTTLA_MANY, OTTLA_MULTI)
DROP_INS = (DROP_IN, DROP_IN_ASYNC)
# A crash of one of these fails the command.
OURS = (OTTLA, *OTTLA_VARIANTS, *DROP_INS)
CLIENTS = (*OURS, *PEERS, BARNABAS_MANY, BARE)
