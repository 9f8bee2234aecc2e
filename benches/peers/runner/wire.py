"""Five Kafka requests, written out. A check then trusts none of the clients, and starts no JVM."""

import io
import socket
import struct

from . import SetupError

LIST_OFFSETS, METADATA, CREATE_TOPICS, DELETE_TOPICS = (2, 2), (3, 0), (19, 2), (20, 1)
INCREMENTAL_ALTER_CONFIGS = (44, 0)
GROUP_RESOURCE, SET_OPERATION = 32, 0
TIMEOUT_SECONDS = 60
LATEST = -1


def _string(text: str) -> bytes:
    return struct.pack(">h", len(text)) + text.encode()


def _ask(port: int, api: tuple[int, int], body: bytes) -> bytes:
    """Returns the response after its header."""
    request = struct.pack(">hhi", *api, 0) + _string("runner") + body
    with (
        socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS) as link,
        link.makefile("rb") as stream,
    ):
        link.sendall(struct.pack(">i", len(request)) + request)
        size = int.from_bytes(stream.read(4))
        response = stream.read(size)
    if not 0 < size == len(response):
        raise SetupError(f"the broker on port {port} hung up")
    return response[4:]


def _change_topic(port: int, api: tuple[int, int], topic: str, rest: bytes) -> None:
    response = _ask(port, api, struct.pack(">i", 1) + _string(topic) + rest)
    # The error code follows the throttle time, the count of topics and the name.
    (code,) = struct.unpack_from(">h", response, 8 + len(_string(topic)))
    if code != 0:
        raise SetupError(f"Kafka answered request {api[0]} for topic {topic} with error {code}")


def create_topic(port: int, topic: str, partitions: int, replicas: int) -> None:
    # No assignments, no configs, and not only to validate.
    rest = struct.pack(">ihiii?", partitions, replicas, 0, 0, TIMEOUT_SECONDS * 1000, False)
    _change_topic(port, CREATE_TOPICS, topic, rest)


def delete_topic(port: int, topic: str) -> None:
    _change_topic(port, DELETE_TOPICS, topic, struct.pack(">i", TIMEOUT_SECONDS * 1000))


def set_group_config(port: int, group: str, name: str, value: str) -> None:
    config = _string(name) + struct.pack(">b", SET_OPERATION) + _string(value)
    resource = struct.pack(">b", GROUP_RESOURCE) + _string(group) + struct.pack(">i", 1) + config
    response = _ask(
        port, INCREMENTAL_ALTER_CONFIGS, struct.pack(">i", 1) + resource + struct.pack("?", False)
    )
    # The error code follows the throttle time and the count of resources.
    (code,) = struct.unpack_from(">h", response, 8)
    if code != 0:
        raise SetupError(f"Kafka refused {name} for group {group} with error {code}")


def end_offsets(port: int, topic: str, partitions: int, is_committed: bool) -> dict[int, int]:
    """Of the partitions that this broker leads. The committed end is the first open transaction."""
    head = struct.pack(">i?i", -1, is_committed, 1) + _string(topic) + struct.pack(">i", partitions)
    wanted = b"".join(struct.pack(">iq", partition, LATEST) for partition in range(partitions))
    answers = _ask(port, LIST_OFFSETS, head + wanted)[12 + len(_string(topic)) :]
    return {index: offset for index, code, _, offset in struct.iter_unpack(">ihqq", answers) if code == 0}


def in_sync_counts(port: int) -> list[int]:
    """How many replicas are in sync, for every partition of every topic."""
    # In this version, an empty list asks for all topics.
    response = io.BytesIO(_ask(port, METADATA, struct.pack(">i", 0)))

    def number(size: int = 4) -> int:
        return int.from_bytes(response.read(size))

    counts = []
    for _ in range(number()):
        # A broker's id, host and port.
        response.read(4)
        response.read(number(2) + 4)
    for _ in range(number()):
        # A topic's error code and name.
        response.read(2)
        response.read(number(2))
        for _ in range(number()):
            # A partition's error code, index and leader, and then its replicas.
            response.read(10)
            response.read(4 * number())
            counts.append(number())
            response.read(4 * counts[-1])
    return counts
