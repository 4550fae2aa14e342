"""Brings what version 0.1 stored into today's shape as it is read. No other code knows of that version."""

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
    sources, data = packed.get("sources"), _mappings(packed.get("data"))
    if not isinstance(sources, dict):
        return
    read = [file for file in data if str(file.get("name")).startswith(("plugins", "cwd/"))]
    packed["undeclared"] = {name: "" for name in sources if not name.endswith(".py")}
    packed["undeclared"] |= {str(file.get("name")): "" for file in read}
    packed["sources"] = {name: text for name, text in sources.items() if name.endswith(".py")}
    packed["data"] = [file for file in data if file not in read]
    if any(name.startswith("cwd/") for name in (*sources, *packed["undeclared"])):
        packed["working_folder"] = "cwd"


def migrated_experiment(experiment: Any) -> Any:
    if not isinstance(experiment, dict):
        return experiment
    packed = experiment.get("reproduction")
    if isinstance(packed, dict) and "undeclared" not in packed:
        _without_copies(packed)
    return (
        experiment | {"recipe": without_absolute_paths(experiment["recipe"])} if "recipe" in experiment else experiment
    )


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
