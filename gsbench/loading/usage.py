"""The plug-ins behind some runs: runs their code under watch, and checks later that what they used is unchanged."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gsbench.core.digest import files_under
from gsbench.loading.places import is_own
from gsbench.loading.registry import Component
from gsbench.loading.state import is_unchanged, place_of
from gsbench.loading.watch import watching
from gsbench.results.inputs import PluginInputs, Role


@dataclass(frozen=True)
class Plugins:
    """Built-in components may be among these, and are passed over."""

    of_problem: Sequence[Component]
    of_optimizer: Sequence[Component] = ()
    data: Collection[Path] = ()
    """The problem's settings that are paths, which count by their content already."""

    @property
    def members(self) -> list[tuple[Role, Component]]:
        roles: dict[Role, Sequence[Component]] = {"problem": self.of_problem, "optimizer": self.of_optimizer}
        return [(role, component) for role, own in roles.items() for component in own if component.code]

    @contextmanager
    def running(self) -> Iterator[None]:
        """Any call into the plug-ins' code belongs in such a block."""
        if not self.members:
            yield
            return
        footprints = list(dict.fromkeys(component.plugin().footprint for _, component in self.members))
        with watching(footprints, self.data):
            yield

    def inputs(self) -> list[PluginInputs]:
        """What each has used so far. Call it inside `running`."""
        return [
            PluginInputs(component.name, role, component.code, *component.footprint.inputs())
            for role, component in self.members
        ]

    def are_unchanged(self, recorded: Sequence[PluginInputs]) -> bool:
        """Whether the plug-ins would meet the same files, packages and variables as when `inputs` gave `recorded`."""
        if len(recorded) != len(self.members):
            return False
        for (_, component), used in zip(self.members, recorded, strict=True):
            footprint = component.footprint
            if not (used.reusable and footprint.mentions_only(used.inputs)):
                return False
            if not all(is_unchanged(item, footprint.root) for item in used.inputs):
                return False
        return True

    def resume(self, recorded: Sequence[PluginInputs]) -> None:
        """A run that goes on from a checkpoint depends on what was read before it, too."""
        for (_, component), used in zip(self.members, recorded, strict=True):
            component.footprint.adopt(used.inputs)


def files_used(component: Component, recorded: Collection[PluginInputs] = ()) -> set[Path]:
    """The files that a plug-in needs in order to run somewhere else. Those of installed packages are left out.

    Args:
        component: The plug-in.
        recorded: The `plugins` of some runs. Those of other plug-ins are passed over.
    """
    if not component.code:
        return set()
    footprint = component.footprint
    own = [used for used in recorded if (used.name, used.code) == (component.name, component.code)]
    inputs = [*footprint.files(), *(item for used in own for item in used.inputs)]
    places = {place_of(item.name, item.base, footprint.root) for item in inputs if item.is_content}
    return {file for place in (*places, *component.files) for file in files_under(place) if _is_needed(file)}


def _is_needed(file: Path) -> bool:
    return file.is_file() and is_own(str(file))
