"""How a CI job gets this very harness.

It is on no package index, so its bare name would install nothing, or whatever a stranger has put there.
"""

import base64
import hashlib
import io
import json
import re
import zipfile
from importlib.metadata import Distribution, distribution
from pathlib import Path

_NAME = "actant-harness"
_PACKAGES = ("actant", "actant_testing")
_OPEN_URL = re.compile(r"https://[\w.-]+/[\w./~-]+")  # so no credentials, and nothing that a shell reads
_WHEEL = b"Wheel-Version: 1.0\nGenerator: actant-test\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def requirement() -> tuple[str, dict[str, bytes]]:
    """What to give pip, and the files that this needs in the repository."""
    installed = distribution(_NAME)
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    checkout = origin.get("vcs_info", {})
    if checkout.get("vcs") == "git" and _OPEN_URL.fullmatch(origin["url"]) and "subdirectory" not in origin:
        return f"{_NAME}[testing] @ git+{origin['url']}@{checkout['commit_id']}", {}
    stem = f"{_NAME.replace('-', '_')}-{installed.version}"
    place = f"vendor/{stem}-py3-none-any.whl"
    return f"./{place}[testing]", {place: _repack(installed, f"{stem}.dist-info")}


def _repack(installed: Distribution, info: str) -> bytes:
    """A wheel of what is installed. The original may be gone, or never have been built."""
    root = Path(__file__).parents[2]
    members = {
        file.relative_to(root).as_posix(): file.read_bytes()
        for package in _PACKAGES
        for file in sorted((root / package).rglob("*"))
        if file.is_file() and "__pycache__" not in file.relative_to(root).parts
    }
    for name in ("METADATA", "entry_points.txt"):
        members[f"{info}/{name}"] = (installed.read_text(name) or "").encode()
    members[f"{info}/WHEEL"] = _WHEEL
    rows = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in members.items()]
    members[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"]).encode()
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return wheel.getvalue()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
