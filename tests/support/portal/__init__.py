"""A stateful stand-in for the SimpleVM portal, over real HTTP."""

from pathlib import Path

EXAMPLES = Path(__file__).parent / "examples"
