"""Runs the drivers against real Kafka, checks what arrived, and reports."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
REPOSITORY = PACKAGE.parent.parent


class SetupError(Exception):
    """The benchmark cannot go on."""
