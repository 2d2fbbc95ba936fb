"""Makes text from users and models safe to print."""

import re

# Control codes, the line and bidirectional controls that can disguise text, and what UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str, limit: int | None = None) -> str:
    """One line with every control code spelt out, cut to `limit` characters. Valid in XML too."""
    if limit is not None and len(text) > limit:
        text = f"{text[:limit]}... ({len(text):,} characters)"
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def printable_lines(text: str) -> str:
    return "\n".join(printable(line) for line in text.split("\n"))
