"""Brings what version 0.1 stored into today's shape as it is read. No other code knows of that version."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from gsbench.core.private import without_absolute_paths

_FIRST_VERSION = "0.1.0"
_FIRST_SCRIPT = b'./reproduce.sh --device cpu --report\nhere=$(dirname "$0")\n'


def _is_shareable(item: Any) -> bool:
    """It kept plain hashes of variables and small files, absolute paths, and kinds of input that are gone."""
    if not isinstance(item, dict):
        return True
    return item.get("kind") not in ("variable", "listing", "output") and not str(item.get("name")).startswith("/")


def migrated_run(record: dict[str, Any]) -> dict[str, Any]:
    provenance = record.get("provenance")
    if not isinstance(provenance, dict) or provenance.get("gsbench") != _FIRST_VERSION:
        return record
    for plugin in _mappings(record.get("plugins")):
        if isinstance(plugin.get("inputs"), list):
            plugin["inputs"] = list(filter(_is_shareable, plugin["inputs"]))
    return record | {"error": without_absolute_paths(record.get("error"))}


def _mappings(value: Any) -> list[dict[str, Any]]:
    """Whatever is not as expected is left for the check of types to report."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _without_copies(packed: dict[str, Any]) -> None:
    """It copied every file that a plug-in read or named. Those become inputs that a report only lists."""
    sources = packed.get("sources")
    data = _mappings(packed.get("data"))
    if not isinstance(sources, dict):
        return
    read = [file for file in data if str(file.get("name")).startswith(("plugins", "cwd/"))]
    packed["undeclared"] = {name: "" for name in sources if not name.endswith(".py")}
    packed["undeclared"] |= {str(file.get("name")): "" for file in read}
    packed["sources"] = {name: text for name, text in sources.items() if name.endswith(".py")}
    packed["data"] = [file for file in data if file not in read]
    if any(name.startswith("cwd/") for name in (*sources, *packed["undeclared"])):
        packed["working_folder"] = "cwd"


def _complete_tuning(tuning: dict[str, Any]) -> None:
    """At first a method was tuned once, and only its best setting and the criterion's title were stored."""
    best, searched = tuning["best"], tuning["searched"]
    if not tuning.get("studies"):
        study = {key: tuning[key] for key in ("best", "score", "misses", "tuning_seeds", "trials")}
        tuning["studies"] = [study | {"seeds": []}]
    tuning.setdefault("found", {key: best.get(key) for key in searched})
    tuning.setdefault("held", {key: best[key] for key in best if key not in (*searched, "lr", "normalized_lr")})
    title = tuning["criterion"]
    metric = "area" if title == "mean objective" else title.removeprefix("final ")
    tuning.setdefault("scored_metric", "" if title.endswith(" to target") else metric)


def _complete_findings(experiment: dict[str, Any]) -> None:
    findings = experiment["findings"]
    tunings = findings.get("tuning", [])
    for tuning in tunings:
        _complete_tuning(tuning)
    winners = [member for member in experiment["members"] if member["protocol"] == "tuned" and "held" not in member]
    for winner, tuning in zip(winners, tunings, strict=False):
        winner["held"] = tuning["held"]
    if findings.get("probe"):
        points = findings["probe"]["points"]
        points.setdefault("step", [None] * len(points["grad_norm"]))


def migrated_experiment(experiment: Any) -> Any:
    if not isinstance(experiment, dict):
        return experiment
    packed = experiment.get("reproduction")
    if isinstance(packed, dict) and "undeclared" not in packed:
        _without_copies(packed)
    with suppress(KeyError, TypeError, AttributeError):  # The check of types names what is damaged.
        _complete_findings(experiment)
    if "recipe" in experiment:
        experiment["recipe"] = without_absolute_paths(experiment["recipe"])
    return experiment


def files_of_a_first_version_report(folder: Path) -> list[Path]:
    """It kept no list of them, so they are known by its script. Data too large to copy is the user's own."""
    script = folder / "reproduce.sh"
    if not script.is_file() or _FIRST_SCRIPT not in script.read_bytes():
        return []
    names = ("report.html", "tables.md", "tables.tex", "table.tex", "figure.tex", "summary.csv", "curves.csv")
    copies = [file for file in (folder / "reproduce").rglob("*") if file.is_file() and file.stat().st_size <= 10**8]
    is_gsbenchs = folder.resolve().parent.name == "reports"
    figures = [file for file in folder.iterdir() if is_gsbenchs and file.suffix in (".png", ".pdf", ".svg")]
    return [script, *(folder / name for name in names), *copies, *figures]


def first_version_reports_with_copies(root: Path) -> list[Path]:
    """The `reproduce` folders under a results folder that hold more than recipes, versions and source."""
    folders = []
    for report in sorted(root.glob("reports/*")):
        held = [file for file in files_of_a_first_version_report(report) if file.is_relative_to(report / "reproduce")]
        if any(file.suffix not in (".py", ".yaml") and file.name != "requirements.txt" for file in held):
            folders.append(report / "reproduce")
    return folders
