"""Says why a file is not JSON. The parser says only what it expected."""

import json

_COMMENT = "JSON has no comments; remove it"
_CAUSES = {
    "```": "this is a Markdown fence; remove it",
    "//": _COMMENT,
    "/*": _COMMENT,
    "#": _COMMENT,
    **dict.fromkeys(("'", "True", "False", "None"), "this is how Python prints; write it with json.dump"),
    **dict.fromkeys("\u201c\u201d", 'this is a curly quote; use "'),
    "\xa0": "this is a no-break space; use a plain one",
}


def explain_syntax(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos : error.pos + 200]
    # From 3.13 the parser names a trailing comma itself.
    if "trailing comma" in error.msg or (
        rest.startswith(("]", "}")) and error.doc[: error.pos].rstrip().endswith(",")
    ):
        return "a comma comes before the closing bracket; remove it"
    return next((cause for start, cause in _CAUSES.items() if rest.startswith(start)), error.msg)
