"""A stored file with any one field of the wrong type is reported or skipped, and never crashes a report."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import ROOT

from gsbench.core.errors import InputError
from gsbench.reporting.document import compose
from gsbench.reporting.results import load
from gsbench.results.stats.groups import sections_of

STORED = ROOT / "tests" / "format1"
OTHER_VALUES = [None, True, 7, "text", [], ["text"], {}, {"text": [1]}]


def damaged(value):
    """Copies of a JSON value, each with one part replaced or left out. Of a list, only the first item is changed."""
    yield from (other for other in OTHER_VALUES if type(other) is not type(value) or not other)
    if isinstance(value, dict):
        for key in value.keys() - {"recipe", "provenance"}:
            yield {name: item for name, item in value.items() if name != key}
            yield from (value | {key: other} for other in damaged(value[key]))
    elif isinstance(value, list) and value:
        yield from ([other, *value[1:]] for other in damaged(value[0]))


@pytest.mark.parametrize("pattern", ["runs/474f*-ae8*", "experiments/small-probe-*", "experiments/small-sweep-*"])
def test_no_damaged_field_crashes_a_report(pattern, caplog):
    shutil.copytree(STORED, "old")
    (path,) = Path("old").glob(pattern)
    reported = skipped = 0
    for document in damaged(json.loads(path.read_text())):
        path.write_text(json.dumps(document))
        caplog.clear()
        try:
            results = load(path)
        except InputError:
            skipped += f"Skipped {path}" in caplog.text
            continue
        reported += bool(compose(sections_of(results.runs), results.experiments))
    assert reported > 10
    assert skipped > 50


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"conditions": {"budget": 2000}}, "`conditions.budget` in a run is wrong"),
        ({"target": {"metric": "objective"}}, "`target.value` in a run is missing"),
        ({"seed": "0"}, "`seed` in a run is wrong"),
        ({"curve": {"step": [None], "samples": [0], "gradients": [0], "objective": [1]}}, "'step' is not a list"),
    ],
)
def test_the_file_and_its_field_are_named_and_the_rest_is_reported(cli, change, message):
    curve = {"step": [0, 1], "samples": [0, 8], "gradients": [0, 8], "objective": [2.0, 1.0]}
    good = {"problem": {"name": "p"}, "optimizer": {"name": "kept"}, "seed": 0, "status": "ok", "curve": curve}
    for name, record in (("good", good), ("bad", good | change)):
        Path(f"{name}.json").write_text(json.dumps({"format": 1, "runs": [record]}))
    printed = cli("report", ".", "--format", "terminal")
    assert "kept ends at" in printed.stdout
    assert "Skipped bad.json" in printed.stderr
    assert message in printed.stderr
