"""`reproduce.sh` and the files that it needs, which make a report run again wherever it is moved."""

import logging
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gsbench.core.digest import digest_path, files_under
from gsbench.core.private import keyed_digest, path_of
from gsbench.core.recipe_text import recipe_text
from gsbench.core.writing import safe_name
from gsbench.reporting.results import Results
from gsbench.results.manifest import FOLDER, DataFile, Manifest, Reproduction

log = logging.getLogger("gsbench")

SCRIPT = "reproduce.sh"

_HEAD = """\
#!/bin/sh
# Runs this report's experiment again. Arguments go on to gsbench, as in ./reproduce.sh --device cpu --report
here=$(cd "$(dirname "$0")" && pwd)
status=0
"""
_CHECK_THE_INPUTS = """
# The experiment read these inputs, each of which is followed by its hash.
lacks() { printf 'This report lacks %s\\n' "$1" >&2; status=2; }
declared() {
    [ -e "$here/$1" ] ||
        lacks "$1, which its recipe declares. Copy or link it there, or ask for a report made with --with-data."
}
opened() { [ -e "$here/$1" ] || lacks "$1, which a plug-in read. Copy or link it there."; }
matched() {
    [ -n "$(find -L "$here/$1" -name "$2" 2>/dev/null | head -n 1)" ] ||
        lacks "the files $2 under $1, which a plug-in read. Copy or link them there."
}
"""
_STOP_IF_ANY_IS_LACKING = """\
if [ $status != 0 ] && [ -z "$GSBENCH_RUN_ANYWAY" ]; then
    echo "To run without them, set GSBENCH_RUN_ANYWAY=1." >&2
    exit $status
fi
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

    def _quoted(self, name: str) -> str:
        return shlex.quote(f"{self.folder}/{name}")

    def command(self, report: str = "", passed_on: Sequence[str] = ()) -> str:
        """For a shell. `report` is the way to the report's folder, already quoted."""
        working = self.packed.working_folder

        def place(name: str) -> str:
            return shlex.quote("../" * len(Path(working).parts) + name) if working else report + self._quoted(name)

        words = [place(word) if word in self.packed.recipes else shlex.quote(word) for word in self.packed.arguments]
        paths = ":".join(map(place, self.packed.import_paths))
        environment = [f'PYTHONPATH={paths}"${{PYTHONPATH:+:$PYTHONPATH}}"'] if paths else []
        end = words.index("--") if "--" in words else len(words)
        line = " ".join([*environment, "gsbench", *words[:end], *passed_on, *words[end:]])
        if working is None:
            return line
        folder = report + self._quoted(working)
        return f"(mkdir -p {folder} && cd {folder} && {line})"

    def checks(self) -> Iterator[str]:
        """Lines of the script that name each input which is not there."""
        packed = self.packed
        for file in packed.data:
            yield f"declared {self._quoted(file.name)} {shlex.quote(file.digest or '')}"
        for name, state in packed.undeclared.items():
            folder, _, last = name.rpartition("/")
            if last.startswith("*"):
                yield f"matched {self._quoted(folder)} {shlex.quote(last.replace('**', '*'))} {shlex.quote(state)}"
            else:
                yield f"opened {self._quoted(name)} {shlex.quote(state)}"
        for name, state in packed.elsewhere.items():
            note = f"A plug-in also read {name} outside its project (hash {state}), and may look for it again."
            yield f"printf '%s\\n' {shlex.quote(note)} >&2"
        for name in packed.variables:
            note = f"The variable {name} was set for the experiment. If a plug-in needs it, export it."
            yield f"printenv {shlex.quote(name)} >/dev/null || printf '%s\\n' {shlex.quote(note)} >&2"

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
    """For an experiment that was interrupted before it was packed. Its paths stay as they were written."""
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
    parts = [_HEAD]
    checks = [f"{line}\n" for rerun in commands for line in rerun.checks()]
    if checks:
        parts += [_CHECK_THE_INPUTS, *checks, _STOP_IF_ANY_IS_LACKING]

    closing = closing_command(results, '"$out" $json')
    passed_on = ['"$@"']
    if closing or any(rerun.packed.working_folder for rerun in commands):
        parts.append(_FIND_THE_RESULTS)
        passed_on.append('--out "$out"')
    ending = " >&2 || status=$?\n" if closing else " || status=$?\n"  # Only the last command's tables are the result.
    parts += [rerun.command('"$here"/', passed_on) + ending for rerun in commands]
    if closing:
        parts.append(f"{closing} || status=$?\n")
    return "".join([*parts, "exit $status\n"])


def _original(data: DataFile) -> Path | None:
    """Where the declared data lies, if it is still what the experiment read. Its project may have moved."""
    from_the_project = data.name.partition("/")[2]
    for place in (path_of(data.source), Path(data.source), Path(from_the_project)):
        if place and place.exists() and data.digest in ((found := digest_path(place)), keyed_digest(found)):
            return place
    log.warning("%s has moved or changed since it was used, so the report lacks it.", Path(data.name).name)
    return None


def reproduction_files(results: Results, with_data: bool) -> Iterator[tuple[str, str | Path]]:
    """Each file's place in the report, with its text or the file to copy."""
    commands = reruns(results)
    for rerun in commands:
        for data in rerun.packed.data if with_data else ():
            original = _original(data)
            for file in files_under(original) if original else ():
                yield Path(rerun.folder, data.name, file.relative_to(str(original))).as_posix(), file
        yield from rerun.texts.items()  # After the data, in which a source may have been edited since.
    if commands:
        yield SCRIPT, _script(results, commands)
