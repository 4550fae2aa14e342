"""Finds the file behind a recipe's `data`: a path, or a named data set pinned by sha256."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gsbench.core.digest import digest_path, sha256, size_of
from gsbench.core.errors import InputError, MissingDataError, suggest
from gsbench.core.private import GUESSABLE_BYTES, keyed_digest


class Source(NamedTuple):
    file: str
    url: str
    sha256: str


_GITHUB = "https://raw.githubusercontent.com"
_LIBSVM = f"{_GITHUB}/konstmish/opt_methods/8a3ae3ab666d916abaa5a61132fb60bb2a059088/optmethods/datasets"

NAMED = {
    "life_expectancy": Source(
        "life_expectancy.csv",
        f"{_GITHUB}/ynyang94/Gemsmooth-IAN-SGD/198ec7abc189f1a84a57139c9977d866adfa62a3"
        "/DRO/Life%20Expectancy%20Data.csv",
        "872125dd1dd0f9140fbead61df20585a815f5cf47db68f08bf54efaf87963b11",
    ),
    "cifar10": Source(
        "cifar-10-python.tar.gz",
        "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
        "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce",
    ),
    "tinyshakespeare": Source(
        "tinyshakespeare.txt",
        f"{_GITHUB}/karpathy/char-rnn/6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e/data/tinyshakespeare/input.txt",
        "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed",
    ),
    "mushrooms": Source(
        "mushrooms", f"{_LIBSVM}/mushrooms", "f39a4eb628dc61a7d43760815b061c9e497aa728ce1ad8bde57a09ef6043b538"
    ),
    "a1a": Source("a1a", f"{_LIBSVM}/a1a", "eb54c45f1bdb51286f803dd092eb8202b44637a858fc6c4e533a2d64a0d94b4e"),
}


@cache
def data_hash(path: Path) -> str:
    """Of a file or folder as the command first found it."""
    return digest_path(path)


def declared_digest(path: Path) -> str:
    """The same, in a form that gives no short secret away."""
    return keyed_digest(data_hash(path)) if size_of(path) < GUESSABLE_BYTES else data_hash(path)


@dataclass(frozen=True)
class DataFinder:
    data_dir: Path | None = None
    offline: bool = False

    def find(self, reference: str, base: Path) -> Path:
        """A name means the pinned data set. A path is tried from `base`, then from the data folder."""
        if reference in NAMED:
            return self._named(reference)
        places = [folder / Path(reference).expanduser() for folder in (base, self.data_dir) if folder]
        for place in places:
            if place.exists():
                return place.resolve()
        looked = " or ".join(dict.fromkeys(str(place) for place in places))
        hint = "" if Path(reference).suffix else f" Or name a data set. {suggest(reference, NAMED)}"
        raise InputError(f"no file at {looked}. Paths are relative to the recipe.{hint}")

    def _named(self, name: str) -> Path:
        source = NAMED[name]
        if self.data_dir and (given := self.data_dir / source.file).is_file():
            if sha256(given) != source.sha256:
                raise InputError(
                    f"{given} is not the pinned '{name}' (its sha256 differs). Replace it with "
                    f"{source.url}, or give its path as `data` to use it as it is."
                )
            return given.resolve()
        import pooch

        cached = Path(pooch.os_cache("gsbench")) / source.file
        if cached.is_file() and sha256(cached) == source.sha256:
            return cached
        cause = "is not on this machine, and gsbench is offline"
        if not self.offline:
            try:
                pooch.retrieve(source.url, f"sha256:{source.sha256}", source.file, cached.parent)
                return cached
            except ValueError:
                cause = "was downloaded, but its sha256 is wrong"
            except OSError as error:
                cause = f"could not be downloaded ({type(error).__name__})"
        target = (self.data_dir or cached.parent) / source.file
        raise MissingDataError(f"the data set '{name}' {cause}. Save {source.url} as {target}.")
