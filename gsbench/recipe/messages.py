"""Turns a validation failure into one message that names the file, the key and the remedy."""

from collections.abc import Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from gsbench.core.errors import InputError, suggest
from gsbench.recipe.document import Block

Model = TypeVar("Model", bound=BaseModel)


def complaint(block: Block, key: str, subject: str, text: str) -> InputError:
    path = ".".join(filter(None, (subject, key)))
    sentence = text if text.endswith((".", "?")) or "\n" in text else f"{text}."
    return InputError(": ".join(filter(None, (block.origin_of(key).place, path, sentence))))


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _explain(model: type[BaseModel], error: Mapping[str, Any], extra_keys: tuple[str, ...]) -> str:
    if error["type"] == "extra_forbidden":
        for key in error["loc"][:-1]:
            if key in model.model_fields and (inner := _model_in(model.model_fields[key].annotation)):
                model, extra_keys = inner, ()
        return f"unknown key. {suggest(error['loc'][-1], [*model.model_fields, *extra_keys])}"
    if error["type"] == "missing":
        return "is missing; add it" + (", as in `budget: {steps: 1000}`" if error["loc"] == ("budget",) else "")
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] in ("model_type", "dict_type"):
        return "must be a mapping, as in {key: value}"
    given = "empty" if error["input"] is None else repr(error["input"])[:60]
    return f"{error['msg'].replace('Input should', 'must')}, not {given}"


def validated(
    model: type[Model], values: Mapping[str, Any], block: Block, subject: str, extra_keys: tuple[str, ...] = ()
) -> Model:
    """`values` as a `model`. They were written in `block`, and `subject` says what they are."""
    try:
        return model.model_validate(dict(values))
    except ValidationError as failure:
        # A misspelt key also shows up as a missing one; the misspelling is the cause.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
    path: list[str] = []
    key, inner = "", block
    value: Any = block
    for step in error["loc"]:
        if isinstance(value, Block) and (step in value or not path or error["type"] == "missing"):
            inner, key, value = value, str(step), value.get(str(step))
            path.append(key)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
    text = _explain(model, error, extra_keys)
    if isinstance(block.get(key), list) and error["input"] == 0:
        text += " (in a list, 0,1 is two numbers; write 0.1)"
    raise complaint(inner, key, ".".join(filter(None, (subject, *path[:-1]))), text)
