"""The programs of docs/deployment.md, which need a server and so are only imported with the other pages."""

import subprocess
import sys

import pytest

from actant.runtime.temporal.dev_server import free_port
from tests.support.site import PATIENCE, Site
from tests.support.temporal import require_temporal
from tests.test_docs import ROOT, examples


@pytest.mark.slow
async def test_the_manuals_application_gets_its_reply_from_the_manuals_worker(tmp_path):
    require_temporal()
    for block in examples(ROOT / "docs/deployment.md"):
        if block.title:
            (tmp_path / block.title).write_text(block.text)
    async with Site(tmp_path, f"127.0.0.1:{free_port()}") as site:
        del site.environment["ACTANT_TASK_QUEUE"], site.environment["ACTANT_ID_PREFIX"]
        await site.worker("shop:support", "--dev")
        options = {"cwd": tmp_path, "env": site.environment, "timeout": PATIENCE}
        assert subprocess.check_output([sys.executable, "app.py"], **options) == b"It is on its way.\n"
