"""Sorting keyword options into the settings that they belong to."""

from dataclasses import fields
from typing import Any

from bayespca._utils.checks import format_list


def names_of(*settings: Any) -> set[str]:
    return {field.name for kind in settings for field in fields(kind)}


def check_known(options: dict[str, Any], known: set[str]) -> None:
    if unknown := sorted(set(options) - known):
        raise ValueError(f"Unknown option {format_list(unknown)}. The options are {format_list(sorted(known), 30)}.")


def build[Settings](kind: type[Settings], options: dict[str, Any]) -> Settings:
    """The settings of one kind, from whichever options are its own."""
    return kind(**{name: value for name, value in options.items() if name in names_of(kind)})
