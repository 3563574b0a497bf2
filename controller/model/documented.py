"""The base of enums whose codes users' scripts rely on. Each code carries its line in the generated reference."""

from enum import StrEnum
from typing import Self


class Documented(StrEnum):
    meaning: str

    def __new__(cls, code: str, meaning: str = "") -> Self:
        member = str.__new__(cls, code)
        member._value_ = code
        member.meaning = meaning
        return member
