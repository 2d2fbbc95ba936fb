"""Fills the templates. Whatever they print is cut, made printable and escaped here, in one place."""

from pathlib import Path

import jinja2
from markupsafe import Markup

from actant.terminal import printable_lines
from actant_testing.reports.files import write_report

_LONGEST_TEXT = 5000


def write_page(path: Path, template: str, *, command: str, ok: bool, summary: str, **parts: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(template).render(command=command, ok=ok, summary=summary, **parts)
    write_report(path, page.encode())


def _as_text(value: object) -> object:
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    rest = f"… ({len(value):,} characters)" if len(value) > _LONGEST_TEXT else ""
    return printable_lines(value[:_LONGEST_TEXT]) + rest
