"""An HTML page of sections and pictures, in one file that loads nothing."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bayespca._utils.display import Section, template
from bayespca.plots.style import as_svg


@dataclass(frozen=True)
class Picture:
    draw: Callable[[], Any]
    caption: str

    def svg(self) -> str:
        return base64.b64encode(as_svg(self.draw())).decode()


# The chapters whose names start with this begin on a new page.
APPENDIX = "Appendix"

# A string is shown as preformatted text.
type Item = Section | Picture | str
type Chapters = dict[str, list[Item]]


def sections_in(chapters: Chapters) -> list[Section]:
    return [item for items in chapters.values() for item in items if isinstance(item, Section)]


def render(title: str, ok: bool, verdict: str, opening: Sequence[Section], chapters: Chapters) -> str:
    """The verdict and the `opening` make the first screen."""
    chapters = {name: items for name, items in chapters.items() if any(items)}
    return template(Path(__file__).with_name("page.html")).render(
        first_appendix=next((name for name in chapters if name.startswith(APPENDIX)), None),
        title=title,
        ok=ok,
        verdict=verdict,
        opening=opening,
        chapters=chapters,
    )
