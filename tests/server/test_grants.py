"""Tokens for some pools only, and creating a pool that exists with no admin token."""

from contextlib import ExitStack

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass
from hypothesis import given
from hypothesis import strategies as st

import onlinesvc
from onlinesvc import wire
from onlinesvc.server.grants import Grant, Role
from onlinesvc.v1 import service_pb2 as pb
from onlinesvc.v1.service_pb2_grpc import OnlineServiceStub
from tests.pages import get, scrape
from tests.server.jsonapi.calling import bearer, send
from tests.servers import ThreadServer

ADMIN, TEAM, APP = (f"{holder}-0123456789abcdef" for holder in ("admin", "team", "app"))
TOKENS = {"admin_token": f"{ADMIN}, {TEAM} for ads-* shared", "predict_token": f"{APP} for ads-*"}
SPEC = {"kind": "river", "model": ["linear_model.LinearRegression"]}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store = f"sqlite:///{tmp_path_factory.mktemp('grants')}/pools.db"
    with ExitStack() as stack:
        server = stack.enter_context(ThreadServer(store, http="127.0.0.1:0", **TOKENS))
        server.admin, server.team, server.app = (
            stack.enter_context(onlinesvc.connect(server.address, token=token))
            for token in (ADMIN, TEAM, APP)
        )
        server.stub = OnlineServiceStub(stack.enter_context(grpc.insecure_channel(server.address)))
        for name in ("ads-eu", "secret"):
            server.admin.create_pool(name, experts=["a"]).predict("e", {"a": 1})
        server.admin.push_model(SPEC, "secret")
        yield server


def signed(token):
    return {"metadata": [("authorization", f"Bearer {token}")], "timeout": 30}


def naming(kind, name):
    """A request with the name in each field that could hold a pool's or a model's."""
    request = GetMessageClass(kind)()
    for field in kind.fields:
        if field.name in ("pool", "name", "model"):
            setattr(request, field.name, name)
        elif field.name == "events":
            request.events.pool = name
        elif field.name == "predict":
            request.predict.add(pool=name)
    return request


@pytest.mark.parametrize("name", ["secret", "missing", ""])
def test_every_rpc_refuses_another_pool_or_model_whether_or_not_it_exists(server, name):
    for method in wire.SERVICE.methods:
        if method.input_type.name == "Empty":
            continue
        request, call = naming(method.input_type, name), getattr(server.stub, method.name)
        try:
            reply = call(iter([request]) if method.client_streaming else request, **signed(TEAM))
            status = "OK"
            if method.server_streaming:
                first = next(reply)
                status = (first.predict[0] if method.name == "Bundle" else first).failure.status
        except grpc.RpcError as error:
            status = error.code().name
        assert status == "PERMISSION_DENIED", method.name


def test_a_stream_is_checked_at_each_request(server):
    pools = ["ads-eu", "secret", "ads-eu"]
    requests = [pb.PredictRequest(pool=p, ids=["s"], experts=["a"], advice=[1]) for p in pools]
    replies = server.stub.StreamPredict(iter(requests), **signed(APP))
    assert [reply.failure.status for reply in replies] == ["", "PERMISSION_DENIED", ""]
    assert server.admin.pool("secret").stats().predicted == 1


def test_a_team_has_its_own_pools_and_models(server):
    team, model = server.team, server.team.push_model(SPEC, "ads-linear")
    team.create_pool("ads-new", experts={"m": "ads-linear"})
    assert team.list_pools() == ["ads-eu", "ads-new"]
    assert (team.list_models(), bool(team.download_model(model))) == ([model], True)
    with pytest.raises(onlinesvc.PermissionDenied, match='not for the model "secret"'):
        team.pool("ads-new").add("stolen", "secret")
    with pytest.raises(onlinesvc.PermissionDenied, match='not for the model "secret"'):
        team.create_pool("ads-other", experts={"stolen": "secret"})
    server.admin.pool("ads-new").add("lent", "secret")
    assert len(team.list_models()) == 2
    team.delete_pool("ads-new")

    server.admin.create_pool("secret-host", experts={"m": model})
    for call in (
        lambda: team.delete_model(model),
        lambda: team.download_model("ads-secret"),
        lambda: team.create_pool("ads-other", experts={"m": "ads-secre"}),
    ):
        with pytest.raises((onlinesvc.Refused, onlinesvc.NotFound)) as caught:
            call()
        assert '"secret' not in str(caught.value)
    server.admin.delete_pool("secret-host")
    team.delete_model(model)


def test_the_dashboard_the_list_and_the_metrics_show_no_other_pool(server):
    rows = get(server.url, "/api/pools", bearer(APP)).json()["rows"]
    assert [row["name"] for row in rows] == ["ads-eu"]
    assert send(server.url, "GET", "/v1/pools", None, bearer(APP)).done == {"pools": ["ads-eu"]}
    for path in ("/api/pool", "/api/event"):
        for pool, status in {"ads-eu": 200, "secret": 403, "missing": 403}.items():
            assert get(server.url, path, bearer(APP), pool=pool, event="e").status == status
    everything, own = (scrape(server.url, bearer(token)) for token in (ADMIN, APP))
    assert own.keys() == {sample for sample in everything if "ads-eu" in sample} != set()


def test_a_large_batch_over_http_is_held_to_the_tokens_models_too(server):
    body = {"experts": ["m", *(f"expert-{n}" for n in range(2_000))], "models": {"m": "secret"}}
    headers = bearer(TEAM) | {"Content-Type": "application/json"}
    assert send(server.url, "PUT", "/v1/pools/ads-wide", body, headers).code == 403


def test_a_program_needs_no_admin_token_to_create_what_exists(server):
    server.admin.create_pool("ads-hosted", experts={"m": "secret", "a": None})
    server.admin.pool("ads-hosted").update(memory=5)
    assert (
        server.app.create_pool("ads-hosted", experts={"m": "secret", "a": None}).settings.memory
        == 5
    )
    with pytest.raises(onlinesvc.AlreadyExists):
        server.app.create_pool("ads-hosted", experts=["b"])
    server.admin.delete_pool("ads-hosted")
    with pytest.raises(onlinesvc.PermissionDenied, match="needs the role admin"):
        server.app.create_pool("ads-hosted", experts=["a"])
    assert server.app.list_pools() == ["ads-eu"]


@given(*[st.text("ab[]!-.\\", min_size=1, max_size=6)] * 2)
def test_a_pattern_covers_its_name_or_with_a_star_what_starts_so(pattern, name):
    assert Grant(Role.READ, (pattern,)).covers(name) == (name == pattern)
    assert Grant(Role.READ, (f"{pattern}*",)).covers(name) == name.startswith(pattern)
    assert Grant(Role.READ, (f"{pattern}*",)).covers(pattern + name)
