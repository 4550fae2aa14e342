"""The run record, and the JSON shape that result files and `--json` share."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from gsbench.core.digest import digest
from gsbench.core.errors import InputError

FORMAT = 1
COSTS = ("step", "samples", "gradients", "epochs", "seconds")
DIAGNOSTICS = ("norm", "clipped", "step_length")
_REQUIRED_COLUMNS = {"step", "samples", "gradients", "objective"}

_TABLE_COLUMNS = {"objective", "test_accuracy"}


class UnreadableError(Exception):
    """A file that is damaged, or is not gsbench's."""


def cost_column(unit: str) -> str:
    return "step" if unit == "steps" else unit


@dataclass(slots=True)
class Run:
    problem: dict[str, Any]
    optimizer: dict[str, Any]
    label: str
    seed: int
    status: str
    curve: dict[str, np.ndarray]
    id: str = ""
    conditions: dict[str, Any] = field(default_factory=dict)
    protocol: str = "recipe"
    tuning: str = ""
    """The effort that went into finding these settings."""
    target: dict[str, Any] | None = None
    optimum: float | None = None
    clipped_share: float | None = None
    error: str | None = None
    provenance: dict[str, Any] = field(default_factory=dict)

    @property
    def context(self) -> str:
        """Runs are pooled and paired only where this agrees. Data counts by content, not by name."""
        problem = {key: value for key, value in self.problem.items() if f"{key}_hash" not in self.problem}
        return digest([problem, self.conditions])

    @property
    def how_tuned(self) -> tuple[str, str]:
        """How its settings were found. Runs are compared only on an equal one."""
        return self.protocol, self.tuning


_FIELDS = {item.name for item in fields(Run)}
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("problem", "optimizer", "conditions", "provenance"), dict),
    **dict.fromkeys(("label", "id", "protocol", "tuning"), str),
    **dict.fromkeys(("optimum", "clipped_share"), float | int | None),
    "seed": int,
    "target": dict | None,
}


def encode(runs: Iterable[Run], **more: Any) -> bytes:
    """Strict JSON: a value that is not finite is written as null."""
    document = {"format": FORMAT, **more, "runs": list(runs)}
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)


def parse_document(content: bytes, source: Path | str) -> dict[str, Any]:
    try:
        document = orjson.loads(content)
    except orjson.JSONDecodeError:
        raise UnreadableError("it is not complete JSON") from None
    if not isinstance(document, dict) or type(document.get("format")) is not int:
        raise UnreadableError("it is not a gsbench result file")
    if document["format"] > FORMAT:
        raise InputError(
            f"{source} has format {document['format']}, and this gsbench reads up to format {FORMAT}. "
            "Upgrade gsbench to open it."
        )
    return document


def _decode_run(record: dict[str, Any], previous: dict[str, Any], columns: Collection[str] | None) -> Run:
    """Neighbouring runs share most of what they hold, so equal parts are kept once."""
    curve = {}
    for name, values in record.pop("curve").items():
        if name in COSTS:
            if previous.get(name, (None,))[0] != values:
                previous[name] = (values, np.array(values, float))
            curve[name] = previous[name][1]
        elif columns is None or name in columns or name in _TABLE_COLUMNS:
            curve[name] = np.array(values, float)
    for name in ("problem", "optimizer", "conditions", "provenance", "target"):
        if name in record and previous.get(name) == record[name]:
            record[name] = previous.get(name)
        previous[name] = record.get(name)
    record.setdefault("label", record["optimizer"]["name"])
    run = Run(**{name: value for name, value in record.items() if name in _FIELDS}, curve=curve)
    shapes = {column.shape for column in curve.values()}
    if (
        not all(isinstance(getattr(run, name), kind) for name, kind in _TYPES.items())
        or not isinstance(run.problem["name"], str)
        or run.status not in ("ok", "diverged", "failed")
        or not curve.keys() >= _REQUIRED_COLUMNS
        or shapes != {(len(curve["step"]),)}
        or (run.status != "failed" and not len(curve["step"]))
    ):
        raise ValueError
    run.id = run.id or digest([run.context, run.optimizer, run.label, run.seed])
    return run


def decode_runs(document: dict[str, Any], columns: Collection[str] | None = None) -> list[Run]:
    """The document's runs. With `columns`, curves keep only those, the costs and what tables show."""
    previous: dict[str, Any] = {}
    try:
        return [_decode_run(record, previous, columns) for record in document["runs"]]
    except (KeyError, TypeError, ValueError, AttributeError):
        raise UnreadableError("its runs do not have the documented shape") from None
