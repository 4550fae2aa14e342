"""`reproduce.sh` and the files that it needs, which make a report run again wherever it is moved."""

import logging
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gsbench.core.digest import digest_path, files_under
from gsbench.core.recipe_text import recipe_text
from gsbench.core.writing import replacing, safe_name, write_atomically
from gsbench.results.collection import Results
from gsbench.results.manifest import Manifest
from gsbench.results.reproduction import FOLDER, WORKING, DataFile, Reproduction

log = logging.getLogger("gsbench")

_HEAD = """\
#!/bin/sh
# Runs this report's experiment again. Arguments go on to gsbench, as in ./reproduce.sh --device cpu --report
here=$(dirname "$0")
status=0
"""
# A command may run in another folder, and a last one reads what the others stored. So all get one absolute --out.
_FIND_THE_RESULTS = """\
out=results json= previous=
for argument; do
    [ "$previous" = --out ] && out=$argument
    case $argument in --out=*) out=${argument#--out=} ;; --json) json=--json ;; esac
    previous=$argument
done
case $out in /*) ;; *) out=$PWD/$out ;; esac
"""


@dataclass(frozen=True)
class Rerun:
    """One experiment's command, with its files in `folder` of the report."""

    folder: str
    packed: Reproduction

    @property
    def has_working_files(self) -> bool:
        names = [*self.packed.sources, *(file.name for file in self.packed.data)]
        return any(name.startswith(f"{WORKING}/") for name in names)

    def command(self, report: str = "", passed_on: Sequence[str] = ()) -> str:
        """For a shell. `report` is the way to the report's folder, already quoted."""
        moves = self.has_working_files

        def place(name: str) -> str:
            return shlex.quote(f"../{name}") if moves else report + shlex.quote(f"{self.folder}/{name}")

        words = [place(word) if word in self.packed.recipes else shlex.quote(word) for word in self.packed.arguments]
        paths = ":".join(map(place, self.packed.import_paths))
        environment = [f'PYTHONPATH={paths}"${{PYTHONPATH:+:$PYTHONPATH}}"'] if paths else []
        end = words.index("--") if "--" in words else len(words)
        line = " ".join([*environment, "gsbench", *words[:end], *passed_on, *words[end:]])
        return f"(cd {report}{shlex.quote(f'{self.folder}/{WORKING}')} && {line})" if moves else line

    @property
    def texts(self) -> dict[str, str]:
        """Every text file, by its path in the report."""
        packed = self.packed
        files = packed.recipes | packed.found | packed.sources
        if packed.packages:
            pins = "".join(f"{name}=={version}\n" for name, version in packed.packages.items())
            files["requirements.txt"] = f"# Python {packed.python}\n{pins}"
        return {f"{self.folder}/{name}": text for name, text in files.items()}


def _from_the_recipe_alone(manifest: Manifest) -> Reproduction:
    """For an experiment that was interrupted, or stored by gsbench 0.1: its paths stay as they were written."""
    if manifest.command != "compare":
        name = f"{safe_name(manifest.name.removesuffix(f'-{manifest.command}'))}.yaml"
        return Reproduction([manifest.command, name], {name: recipe_text(manifest.recipe)})
    recipes = {f"{safe_name(name)}.yaml": recipe_text(recipe) for name, recipe in manifest.recipe.items()}
    arguments = ["compare", *dict.fromkeys(member.label for member in manifest.members)]
    arguments += [word for name in recipes for word in ("--recipe", name)]
    return Reproduction(arguments if manifest.findings.tuning else [*arguments, "--no-tune"], recipes)


def reruns(results: Results) -> list[Rerun]:
    """The oldest experiment comes first, as it ran."""
    experiments = sorted(results.view.experiments if results.view else results.experiments, key=lambda m: m.updated)
    return [
        Rerun(
            FOLDER if len(experiments) == 1 else f"{FOLDER}/{number}-{safe_name(manifest.name)}",
            manifest.reproduction or _from_the_recipe_alone(manifest),
        )
        for number, manifest in enumerate(experiments, 1)
    ]


def closing_command(results: Results, out: str = "results") -> str | None:
    """The command that made this view of the experiments, if it is not their own. `out` is already quoted."""
    if results.view is None:
        return None
    command, *rest = results.view.arguments
    return " ".join(["gsbench", command, *(["--results"] if command == "compare" else []), out, shlex.join(rest)])


def _script(results: Results, commands: Sequence[Rerun]) -> str:
    closing = closing_command(results, '"$out" $json')
    ending = " >&2 || status=$?\n" if closing else " || status=$?\n"  # Only the last command's tables are the result.
    needs_out = closing or any(rerun.has_working_files for rerun in commands)
    passed_on = ['"$@"', '--out "$out"'] if needs_out else ['"$@"']
    lines = [_FIND_THE_RESULTS] if needs_out else []
    lines += [rerun.command('"$here"/', passed_on) + ending for rerun in commands]
    lines += [f"{closing} || status=$?\n"] if closing else []
    return "".join([_HEAD, *lines, "exit $status\n"])


def _copy(data: DataFile, folder: Path) -> None:
    source, copy = Path(data.source), folder / data.name
    if copy.exists() and digest_path(copy) == data.digest:
        return
    if not source.exists() or digest_path(source) != data.digest:
        log.warning("%s has moved or changed since it was used. To reproduce the report, put it at %s.", source, copy)
        return
    for file in files_under(source):
        with file.open("rb") as content, replacing(copy / file.relative_to(source)) as stream:
            shutil.copyfileobj(content, stream)


def write_reproduction(folder: Path, results: Results) -> None:
    commands = reruns(results)
    for rerun in commands:
        for name, text in rerun.texts.items():
            write_atomically(folder / name, text.encode())
        for data in rerun.packed.data:
            if data.digest:
                _copy(data, folder / rerun.folder)
    if commands:
        write_atomically(script := folder / "reproduce.sh", _script(results, commands).encode())
        script.chmod(0o755)
