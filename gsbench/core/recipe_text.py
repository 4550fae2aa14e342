"""Writes a recipe as YAML that reads back the same, without quotes around numbers."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

import yaml


class _Dumper(yaml.SafeDumper):
    # A recipe's scalars are read as text, so only these two would change their meaning without quotes.
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [
            ("tag:yaml.org,2002:null", re.compile(r"^(~|null|Null|NULL|)$")),
            ("tag:yaml.org,2002:merge", re.compile(r"^<<$")),
        ]
    }

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _as_text(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)


def recipe_text(recipe: Mapping[str, Any]) -> str:
    return yaml.dump(
        _as_text(recipe), Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110
    )
