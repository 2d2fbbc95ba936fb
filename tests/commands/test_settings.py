"""Where the commands find Temporal and the database, and what they say when they cannot."""

import asyncio
import shutil
import sqlite3
import ssl
import subprocess
import sys
from contextlib import closing, suppress

import pytest

from tests.commands.test_thread import SUPPORT, THREAD
from tests.runtime.support import ask
from tests.support.postgres import require_postgres
from tests.support.temporal import refusing_address, shared_temporal

SECRET = "s3cr3t-value"
COMMANDS = pytest.mark.parametrize(
    "command",
    [("worker", SUPPORT), pytest.param(("thread", "send", *THREAD, "Hi"), marks=pytest.mark.slow)],
    ids=["worker", "thread"],
)


def test_help_loads_no_library():
    script = (
        "import sys; from actant.cli import main\n"
        "for words in (['worker'], ['thread'], ['thread', 'send']):\n"
        "    main([*words, '--help'], standalone_mode=False)\n"
        "print({'sqlalchemy', 'temporalio', 'pydantic'} & set(sys.modules))"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "--drain" in output and "--wait" in output and output.endswith("set()\n")


@COMMANDS
async def test_an_unreachable_server_is_one_line_and_nothing_is_stored(site, runtime, command):
    with refusing_address() as address:
        line = await site.refusal(*command, TEMPORAL_ADDRESS=address, TEMPORAL_API_KEY=SECRET)
    assert line == f"cannot connect to Temporal at {address}: Connection refused"
    assert await runtime.stores.threads("acme") == []


@COMMANDS
async def test_an_unreachable_database_is_one_line_without_its_password(site, command):
    require_postgres()
    with refusing_address() as address:
        line = await site.refusal(*command, f"--database=postgresql://actant:{SECRET}@{address}/agents")
    assert line.startswith(f"database postgresql://actant@{address}/agents is unavailable")
    assert SECRET not in line


@pytest.mark.slow
async def test_a_worker_on_another_releases_tables_says_so_at_start(site):
    assert (await site.refusal("worker", SUPPORT)).endswith("has no Actant tables: run `actant db upgrade`")
    assert (await site.run("db", "upgrade")).status == 0
    with closing(sqlite3.connect(site.folder / "actant.db")) as database, database:
        database.execute("UPDATE actant_schema_version SET version_num = '9999'")
    line = await site.refusal("worker", SUPPORT)
    assert "9999" in line and "release" in line


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["tests.commands.shop"], "must be written module:attribute"),
        (["tests.commands.shop:suport"], "did you mean 'support'?"),
        (["tests.commands.shop:refund"], "is not an Agent"),
        (["tests.commands.shop:without_model"], "agent bare has no model"),
        (["tests.commands.shop:resolve", SUPPORT], "must be given alone"),
        ([SUPPORT, f"--hooks={SUPPORT}"], "is not a Hooks object"),
        ([SUPPORT, f"--interceptor={SUPPORT}"], "is not an instance of temporalio.client.Interceptor"),
        ([SUPPORT, f"--address=user:{SECRET}@127.0.0.1"], "write Temporal's address as HOST:PORT"),
        ([SUPPORT, "--dev", f"--database=postgresql://a:{SECRET}@127.0.0.1:0/a"], "--dev works on a SQLite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_argument_is_one_line(site, arguments, cause):
    line = await site.refusal("worker", *arguments)
    assert cause in line and SECRET not in line


@pytest.mark.slow
async def test_reading_a_thread_needs_no_server(site, thread):
    await thread.send("Hello")
    with refusing_address() as address:
        assert (await site.json("thread", "show", *THREAD, TEMPORAL_ADDRESS=address))["queued"] == 1


async def relay(reader, writer):
    with closing(writer), suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
async def test_temporals_own_settings_turn_on_mutual_tls(site, thread):
    key, certificate = (str(site.folder / name) for name in ("key.pem", "certificate.pem"))
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=actant"]
    request += ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(certificate, key)
    tls.set_alpn_protocols(["h2"])

    async def forward(reader, writer):
        answers, questions = await asyncio.open_connection(*shared_temporal().split(":"))
        await asyncio.gather(relay(reader, questions), relay(answers, writer))

    with closing(await asyncio.start_server(forward, "127.0.0.1", 0, ssl=tls)) as proxy:
        site.environment["TEMPORAL_ADDRESS"] = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        # A key alone turns TLS on, and then the certificate is not trusted.
        line = await site.refusal("worker", SUPPORT, TEMPORAL_API_KEY=SECRET)
        assert "UnknownIssuer" in line and SECRET not in line
        worker = await site.worker(
            SUPPORT,
            TEMPORAL_TLS_SERVER_CA_CERT_PATH=certificate,
            TEMPORAL_TLS_CLIENT_CERT_PATH=certificate,
            TEMPORAL_TLS_CLIENT_KEY_PATH=key,
        )
        assert (await ask(thread)).reply == "Hello"
        worker.process.terminate()
        assert await worker.ended() == 0
