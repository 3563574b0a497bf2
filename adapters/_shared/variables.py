"""The environment variables that override settings."""

PREFIX = "FLEETKEEPER_"


def variable_of(key: str) -> str:
    return PREFIX + key.replace(".", "__").upper()
