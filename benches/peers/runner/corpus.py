"""The bytes that values are cut from, and the checksum that a reader of them must reach."""

import functools
import json
import random

SIZE = 4 << 20
KEY_BYTES = 10
# It divides `SIZE`, so the drivers cut `documents()` between two documents.
DOCUMENT_BYTES = 1024
# These follow src/records.rs.
TRACE_ID = slice(10, 42)
FIXED_HEADERS = {b"content-type": b"application/json", b"source": b"checkout-service"}
DROPPED_BYTES = 10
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
def documents() -> bytes:
    """Made-up orders, each a JSON document of `DOCUMENT_BYTES`, the same every time."""
    chance, words = random.Random(2), WORDS.split()

    def document(number: int) -> bytes:
        items = [
            {
                "sku": f"SKU-{chance.randrange(100_000):05}",
                "name": " ".join(chance.choices(words, k=3)),
                "quantity": chance.randrange(1, 5),
                "cents": chance.randrange(100, 20_000),
            }
            for _ in range(9)
        ]
        order = {
            "trace": f"{chance.getrandbits(128):032x}",
            "ts": 1_700_000_000_000 + 20 * number,
            "customer": chance.randrange(1_000_000),
            "status": chance.choice(words),
            "items": items,
        }
        note = " ".join(chance.choices(words, k=DOCUMENT_BYTES // 4))
        # The note is the last field, and is cut so that the document has the right size.
        return (
            json.dumps(order | {"note": note}, separators=(",", ":")).encode()[: DOCUMENT_BYTES - 2] + b'"}'
        )

    return b"".join(map(document, range(SIZE // DOCUMENT_BYTES)))


@functools.cache
def checksum(count: int, value_bytes: int, is_service: bool) -> int:
    """Of records 0 to `count - 1`: the length of each key, value and header, and each value's first byte."""
    if not is_service:
        return count * (KEY_BYTES + value_bytes) + _sum_at(0, corpus(), count, value_bytes)
    fixed = sum(len(name) + len(value) + value[0] for name, value in FIXED_HEADERS.items())
    lengths = KEY_BYTES + value_bytes + len("trace-id") + TRACE_ID.stop - TRACE_ID.start
    firsts = sum(_sum_at(place, documents(), count, value_bytes) for place in (0, TRACE_ID.start))
    return count * (fixed + lengths) + firsts


def _sum_at(place: int, text: bytes, count: int, value_bytes: int) -> int:
    """Adds the byte at `place` of each value that is cut from `text`."""
    wrap, total, done = SIZE - value_bytes, 0, 0
    while done < count:
        found = text[done * value_bytes % wrap + place : wrap + place : value_bytes][: count - done]
        total += sum(found)
        done += len(found)
    return total
