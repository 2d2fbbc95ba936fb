"""Every HTTP library gets the same points, faults and scripted services."""

import asyncio
import gc
import json
import os
import shlex
import subprocess
import sys

import aiohttp
import httpx
import httpx2
import pytest
import requests
import respx
import urllib3
import vcr

from actant import tool
from actant_testing import HarnessFailure, Reply, Route, SetupError, boundary
from actant_testing.reports.story import tell
from actant_testing.subjects.agent.result import Played
from actant_testing.verdicts import Violation
from tests.bodies.support import at, play, results, spots

BODY = {"order": "A1"}


def with_httpx(library):
    def post(url):
        with library.Client(verify=False, trust_env=False) as client:
            response = client.post(url, json=BODY)
        return response.status_code, response.json()

    return post


def with_async_httpx(library):
    async def post(url):
        async with library.AsyncClient(verify=False, trust_env=False) as client:
            response = await client.post(url, json=BODY)
        return response.status_code, response.json()

    return post


async def with_aiohttp(url):
    async with aiohttp.ClientSession() as session, session.post(url, json=BODY) as response:
        return response.status, await response.json()


def with_requests(url):
    with requests.Session() as session:
        session.trust_env = False
        response = session.post(url, json=BODY, timeout=5)
    return response.status_code, response.json()


def with_urllib3(url):
    with urllib3.PoolManager(retries=False, timeout=5) as pool:
        response = pool.request("POST", url, json=BODY)
    return response.status, response.json()


def errors_of(library):
    return library.ConnectError, library.RemoteProtocolError, library.ReadTimeout


_U = urllib3.exceptions
CLIENTS = {
    "httpx": (with_httpx(httpx), errors_of(httpx)),
    "async httpx": (with_async_httpx(httpx), errors_of(httpx)),
    "httpx2": (with_httpx(httpx2), errors_of(httpx2)),
    "async httpx2": (with_async_httpx(httpx2), errors_of(httpx2)),
    "aiohttp": (with_aiohttp, (aiohttp.ClientConnectorError, aiohttp.ServerDisconnectedError, TimeoutError)),
    "requests": (with_requests, (requests.ConnectionError, requests.ConnectionError, requests.ReadTimeout)),
    "urllib3": (with_urllib3, (_U.NewConnectionError, _U.ProtocolError, _U.ReadTimeoutError)),
}
every_client = pytest.mark.parametrize("client", CLIENTS)


def refund(client, url, got):
    post = CLIENTS[client][0]

    @tool
    async def refund():
        try:
            got.append(
                await (post(url) if asyncio.iscoroutinefunction(post) else asyncio.to_thread(post, url))
            )
        except Exception as error:
            got.append(error)
            str(error)

    return refund


@every_client
async def test_a_request_has_a_point_on_each_side(client, service):
    got = []
    record = await play(refund(client, f"{service.url}/v1/orders/A17/refunds", got))

    name = "POST /v1/orders/{id}/refunds"
    assert spots(record) == [f"http:{name}/before", f"http:{name}/after"]
    assert [(each.name, each.data, each.status, each.applied) for each in record.outgoing] == [
        (name, BODY, 200, "yes")
    ]
    assert got == [(200, {"id": 1})]


@every_client
@pytest.mark.parametrize(("side", "applied"), [("before", []), ("after", [BODY])])
async def test_a_crash_comes_on_that_side(client, service, side, applied):
    got = []
    await play(
        refund(client, f"{service.url}/refunds", got), faults=[at("crash", f"http:POST /refunds/{side}")]
    )

    assert (service.applied, got) == (applied, [])


@every_client
@pytest.mark.parametrize("scripted", [False, True])
async def test_a_services_faults_are_the_librarys_own_errors(client, service, scripted):
    kinds, got, applied = (
        ("connection_refused", "lost_response", "slow", "server_error", "rate_limit"),
        [],
        [],
    )
    for kind in kinds:
        record = await play(
            refund(client, f"{service.url}/refunds", got),
            faults=[(kind, {"route": "POST /refunds"})],
            http={"POST /refunds": Route()} if scripted else {},
        )
        applied.append(record.outgoing[0].applied)

    for error, expected in zip(got, CLIENTS[client][1], strict=False):
        assert isinstance(error, expected)
    assert [status for status, _ in got[3:]] == [500, 429]
    assert applied == ["no", "yes", "yes", "no", "no"]
    assert len(service.applied) == (0 if scripted else 2)


@every_client
async def test_a_scripted_service_answers_in_place_of_the_real_one(client, service):
    got, routes = [], {"POST /orders/{order}/refunds": Route(replies=[Reply(201, {"id": "re_{n}"})])}

    await play(refund(client, f"{service.url}/orders/A1/refunds", got), http=routes)

    assert (got, service.applied) == ([(201, {"id": "re_1"})], [])


@pytest.mark.parametrize("client", ["httpx", "async httpx", "aiohttp", "requests"])
async def test_points_appear_alongside_vcrpy(client, service, tmp_path):
    for _ in ("recording", "replaying"):
        got = []
        with vcr.use_cassette(str(tmp_path / "refund.yaml")):
            record = await play(refund(client, f"{service.url}/refunds", got))
        assert (len(spots(record)), got, service.applied) == (2, [(200, {"id": 1})], [BODY])


async def test_points_appear_alongside_respx(service):
    got = []
    with respx.mock:
        route = respx.post(f"{service.url}/refunds").respond(json={"id": 7})
        record = await play(refund("async httpx", f"{service.url}/refunds", got))
        assert (len(spots(record)), got, route.call_count) == (2, [(200, {"id": 7})], 1)


async def test_urllib3s_own_retries_meet_the_fault(service):
    @tool
    def pay():
        retries = urllib3.Retry(2, allowed_methods=None)
        return urllib3.request("POST", f"{service.url}/pay", json=BODY, retries=retries).status

    record = await play(pay, faults=[("lost_response", {"route": "POST /pay"})])

    assert (results(record), len(service.applied)) == (["200"], 2)


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_shared_client_survives_its_callers_crashes(service, streamed):
    async with httpx.AsyncClient(base_url=service.url, limits=httpx.Limits(max_connections=1)) as client:

        @tool(idempotent=True)
        async def look():
            if not streamed:
                return (await client.get("/refunds")).json()
            async with client.stream("GET", "/refunds") as response:
                return json.loads(await response.aread())

        for _ in range(3):
            assert results(await play(look, faults=[at("crash", "http:GET /refunds/after")])) == ["[]"]


async def test_a_delay_lets_a_parallel_call_pass_between_check_and_act(service):
    async with httpx.AsyncClient(base_url=service.url) as client:

        @tool
        async def refund_once():
            if not (await client.get("/refunds")).json():
                await client.post("/refunds", json=BODY)

        await play(refund_once, refund_once)
        assert len(service.applied) == 1
        service.applied.clear()
        await play(refund_once, refund_once, faults=[("delay", {"route": "POST /refunds"})])
        assert len(service.applied) == 2


async def test_a_cancellation_before_a_request_keeps_it_from_leaving(service):
    got = []
    await play(refund("async httpx", f"{service.url}/r", got), faults=[at("cancel", "http:POST /r/before")])

    assert (service.applied, got) == ([], [])


async def test_a_dead_bodys_clean_up_sends_nothing(service):
    @tool
    async def pay():
        async with httpx.AsyncClient(base_url=service.url, verify=False) as client:
            try:
                await client.get("/refunds")
            finally:
                await client.post("/refunds", json=BODY)

    await play(pay, faults=[at("crash", "http:GET /refunds/after")])

    assert service.applied == []


@pytest.mark.parametrize(("faults", "warned"), [([], True), ([("server_error", {"route": "GET /"})], False)])
async def test_a_forgotten_tasks_error_is_a_warning_unless_a_fault_explains_it(faults, warned, caplog):
    async def forgotten():
        await httpx.AsyncClient(transport=httpx.MockTransport(lambda _: 1 / 0)).get("http://pay.test/")
        raise ValueError("nobody waits for this")

    @tool
    async def start():
        asyncio.create_task(forgotten())  # noqa: RUF006

    record = await play(start, faults=faults, http={"GET /": Route()})
    gc.collect()

    assert any("nobody waits for this" in each.message for each in record.warnings) == warned
    assert "never retrieved" not in caplog.text


async def test_a_slow_response_trips_an_outer_timeout_at_no_cost(service):
    @tool
    async def pay():
        async with httpx.AsyncClient(timeout=None, verify=False) as client:
            await asyncio.wait_for(client.post(f"{service.url}/pay", json=BODY), 45)

    record = await play(pay, faults=[("slow", {"route": "POST /pay"})])

    assert (results(record), service.applied) == (["TimeoutError"], [BODY])


async def test_secrets_stay_out_of_the_record(service):
    @tool
    def notify():
        url = service.url.replace("//", "//ann:SECRET1@") + "/bot12345678:SECRET2abc/send?key=SECRET3&SECRET4"
        headers = {"Authorization": "Bearer SECRET5", "X-Custom": "SECRET6", "Idempotency-Key": "k1"}
        httpx.post(
            url, headers=headers, json={"text": "hi", "card": {"client_secret": "SECRET7"}}, verify=False
        )

    record = await play(notify)

    timeline = "\n".join(moment.text for moment in tell(record))
    assert "SECRET" not in record.to_json() + timeline
    assert (
        'POST /{id}/send {"text": "hi", "card": {"client_secret": "***"}} [key k1] -> 200, applied'
        in timeline
    )


@pytest.mark.parametrize("fault", ["server_error", "connection_refused"])
@pytest.mark.parametrize("library", ["httpx", "requests", "aiohttp"])
async def test_a_secret_that_a_librarys_error_quotes_is_not_shown(service, library, fault):
    url = f"{service.url}/hooks/T0SECRET1abcdefgh?api_key=SECRET2"

    @tool
    async def notify():
        if library == "aiohttp":
            async with aiohttp.ClientSession(raise_for_status=True) as session:
                await session.post(url)
        with httpx.Client(verify=False) if library == "httpx" else requests.Session() as client:
            client.post(url).raise_for_status()

    record = await play(notify, faults=[(fault, {"route": "POST /hooks/{id}"})])

    played = Played("", "", record, [Violation("own", f"it said {results(record)[0]}")], 0)
    shown = [record.to_json(), played.report(), played.to_dict(), list(played.transcripts())]
    assert "SECRET" not in str(shown)
    assert fault != "server_error" or "/hooks/***?api_key=***" in played.report()


async def test_a_request_that_no_route_fits_is_a_named_failure():
    @tool
    def pay():
        transport = httpx.MockTransport(lambda _: pytest.fail("the request went out"))
        httpx.Client(transport=transport).post("https://pay.test/refnuds")

    with pytest.raises(
        HarnessFailure, match="no route under http fits POST /refnuds; did you mean 'POST /refunds'"
    ):
        await play(pay, http={"POST /refunds": Route()})


async def test_a_service_honours_its_key_and_lists_what_it_applied(service):
    @tool
    def pay():
        with httpx.Client(base_url=service.url, verify=False) as client:
            for key, order in ("a", "A1"), ("a", "A1"), ("b", "A2"):
                client.post("/refunds", json={"order": order}, headers={"Key": key})
            return [client.get("/refunds", params=params).json() for params in ({}, {"order": "A2"})]

    created = Route(replies=[Reply(json={"id": "{n}"})], idempotency="Key")
    record = await play(pay, http={"POST /refunds": created, "GET /refunds": Route(lists="POST /refunds")})

    first, second = {"order": "A1", "id": "1"}, {"order": "A2", "id": "2"}
    assert record.effects[0].value == [[first, second], [second]]


@pytest.mark.parametrize("way", ["subprocess", "asyncio", "system"])
@pytest.mark.parametrize(("side", "made"), [("before", False), ("after", True)])
async def test_a_subprocess_has_a_point_on_each_side(tmp_path, way, side, made):
    command, went_on = ["touch", str(tmp_path / "made")], []

    def run():
        went_on.append(
            os.system(shlex.join(command))
            if way == "system"
            else subprocess.run(command, capture_output=True)
        )

    async def run_async():
        went_on.append(await (await asyncio.create_subprocess_exec(*command)).communicate())

    await play(tool(run_async if way == "asyncio" else run), faults=[at("crash", f"process:touch/{side}")])

    assert ((tmp_path / "made").exists(), went_on) == (made, [])


async def test_a_user_registers_another_boundary():
    class Bus:
        sent = ()

        async def publish(self, topic):
            self.sent += (topic,)

    boundary(Bus, "publish")
    bus = Bus()

    @tool(idempotent=True)
    async def announce():
        await bus.publish("paid")

    record = await play(announce, faults=[at("crash", "call:Bus.publish/after")])

    assert bus.sent == ("paid", "paid")
    assert [each.invariant for each in record.warnings] == ["writes-at-most-once"]
    with pytest.raises(SetupError, match="no function 'pubilsh'"):
        boundary(Bus, "pubilsh")


@pytest.mark.slow
def test_a_library_is_hooked_only_once_it_is_imported():
    program = """if True:
        import asyncio, sys
        from actant import tool
        from tests.bodies.support import play, spots

        @tool
        def late():
            assert not {"httpx", "aiohttp", "urllib3", "asyncpg", "psycopg"} & set(sys.modules)
            import httpx
            httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200))).get("http://pay.test/a")

        print(spots(asyncio.run(play(late))))
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert done.stdout == "['http:GET /a/before', 'http:GET /a/after']\n", done.stderr
