"""Text as every adapter writes it."""

from datetime import UTC, datetime


def printable(text: str) -> str:
    """Safe to show: with line breaks, terminal controls and other invisible characters spelt out, as in `\\x1b`."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
