"""The base of every validated group of settings: rules, problems and the blocks of a recipe."""

import math
import re
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Count = Annotated[int, Field(ge=1, le=10**15)]

COMMA_ADVICE = "write decimals with a point (0.1) and thousands with an underscore (27_000)"


def parse_number(text: str) -> int | float:
    """Read `1e-3`, `2/3` or `27_000`."""
    if re.fullmatch(r"[-+]?\d+(,\d+)+(\.\d+)?([eE][-+]?\d+)?", text.strip()):
        raise ValueError(f"'{text}' has a comma; {COMMA_ADVICE}")
    numerator, slash, denominator = text.replace("−", "-").partition("/")
    try:
        if not slash and re.fullmatch(r"\s*[-+]?[\d_]{1,18}\s*", numerator):
            return int(numerator)
        value = float(numerator) / (float(denominator) if slash else 1)
    except (ValueError, ZeroDivisionError):
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"must be a finite number such as 0.1, 1e-3 or 2/3, not '{text}'")
    return value


def _leaves(annotation: Any) -> set[Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is None:
        return {annotation}
    if origin is Literal:
        return set(arguments)
    if origin is Annotated:
        return _leaves(arguments[0])
    return {origin}.union(*map(_leaves, arguments))


@cache
def field_types(model: type[BaseModel], name: str) -> frozenset[Any]:
    """Every type, container and literal that a field's annotation mentions."""
    return frozenset(_leaves(model.model_fields[name].annotation))


def _numbers(value: Any, types: frozenset[Any]) -> Any:
    if isinstance(value, list | tuple):
        return [_numbers(item, types) for item in value]
    if isinstance(value, bool) and bool not in types:
        raise ValueError(f"must be a number, not {value}")
    if not isinstance(value, str):
        return value
    if value.lower() in types:
        return value.lower()
    if float not in types and re.fullmatch(r"\d{1,3}\.000", value):
        raise ValueError(f"'{value}' is ambiguous; {COMMA_ADVICE}")
    return parse_number(value)


class Settings(BaseModel):
    """Frozen fields that refuse unknown keys, and read numbers as people type them."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _read_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        if info.field_name not in cls.model_fields:
            return value
        types = field_types(cls, info.field_name)
        return _numbers(value, types) if types & {int, float} and str not in types else value
