"""Settings inside settings, addressed as `grad_clip.clip` or `betas.1`."""

from typing import Any


def lookup(settings: Any, key: str) -> Any:
    """The value at `key`, or None where there is none."""
    for step in key.split("."):
        if isinstance(settings, dict):
            settings = settings.get(step)
        elif isinstance(settings, list | tuple) and step.isdigit() and int(step) < len(settings):
            settings = settings[int(step)]
        else:
            return None
    return settings


def assign(settings: Any, key: str, value: Any) -> Any:
    """A copy of `settings` with `value` at `key`. A list on the way must already be there."""
    step, _, rest = key.partition(".")
    inner = assign(lookup(settings, step), rest, value) if rest else value
    if isinstance(settings, list | tuple):
        if not step.isdigit() or int(step) >= len(settings):
            raise ValueError(f"'{step}' is no place in a list of {len(settings)}; places count from 0")
        return [inner if place == int(step) else item for place, item in enumerate(settings)]
    return (dict(settings) if isinstance(settings, dict) else {}) | {step: inner}
