"""The bytes that values are cut from, and the checksum that a reader of them must reach."""

import functools
import json
import random

SIZE = 4 << 20
KEY_BYTES = 10
WORDS = (
    "order payment refund cart user session request cache query index shard replica timeout retry "
    "accepted rejected started finished failed slow missing expired created updated deleted for from after"
)


@functools.cache
def corpus() -> bytes:
    """Made-up JSON log lines, the same every time."""
    chance, words = random.Random(1), WORDS.split()
    text = bytearray()
    millis = 1_700_000_000_000
    while len(text) < SIZE:
        millis += chance.randrange(20)
        entry = {
            "ts": millis,
            "level": chance.choice(["INFO"] * 8 + ["WARN", "ERROR"]),
            "pid": chance.randrange(1000, 1064),
            "trace": f"{chance.getrandbits(64):016x}",
            "msg": " ".join(chance.choices(words, k=chance.randrange(3, 10))),
        }
        text += json.dumps(entry, separators=(",", ":")).encode() + b"\n"
    return bytes(text[:SIZE])


@functools.cache
def checksum(count: int, value_bytes: int) -> int:
    """Of records 0 to `count - 1`: the lengths of each key and value, and each value's first byte."""
    wrap = SIZE - value_bytes
    total, done = count * (KEY_BYTES + value_bytes), 0
    while done < count:
        firsts = corpus()[done * value_bytes % wrap : wrap : value_bytes][: count - done]
        total += sum(firsts)
        done += len(firsts)
    return total
