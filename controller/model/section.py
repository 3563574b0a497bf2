"""The base of every group of settings."""

import re
from typing import Literal, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator


def _lower(word: object) -> object:
    return word.strip().lower() if isinstance(word, str) else word


AnyCase = BeforeValidator(_lower)


def like(pattern: str, advice: str) -> AfterValidator:
    """Requires a setting's text to match `pattern`. `advice` completes the error message "Write ..."."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"write {advice}")
        return text

    return AfterValidator(check)


class Section(BaseModel):
    """A field's docstring is its entry in the reference of settings."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        str_strip_whitespace=True,
        use_attribute_docstrings=True,
        validate_default=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _with_choices_in_any_case(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        choices = {name for name, field in cls.model_fields.items() if get_origin(field.annotation) is Literal}
        return {name: _lower(value) if name in choices else value for name, value in given.items()}
