"""Text formatting that all adapters share."""

from datetime import UTC, datetime


def printable(text: str) -> str:
    """Escape line breaks, terminal controls and other unprintable characters, as in `\\x1b`."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
