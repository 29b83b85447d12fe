import base64
import ssl
from contextlib import closing

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from hypothesis import given
from hypothesis import strategies as st

import onlinesvc
from onlinesvc import wire
from onlinesvc.addresses import Address
from onlinesvc.server.access import Access, Role
from onlinesvc.server.metrics import Meter
from onlinesvc.server.pools import Pools
from onlinesvc.server.service import Service
from onlinesvc.server.web.guard import Guard
from onlinesvc.server.web.site import Site
from onlinesvc.store.urls import open_store
from tests.certificates import certificate
from tests.pages import get, scrape
from tests.servers import ThreadServer

READ, PREDICT, ADMIN = (f"{role}-0123456789abcdef" for role in ("read", "predict", "admin"))
SPARE, WRONG = "spare:0123456789abcdef", "wrong-0123456789abcdef"
TOKENS = {"read_token": f"{READ}, {SPARE}", "predict_token": PREDICT, "admin_token": ADMIN}
# Any other method, such as a new one, must need the administrator.
READING = "GetPool ListPools GetStats GetEvent ListEvents GetPosition ListModels Review CreatePool"
PREDICTING = "Predict Feedback Settle Observe StreamPredict StreamFeedback Bundle"
REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store = f"sqlite:///{tmp_path_factory.mktemp('access')}/pools.db"
    with ThreadServer(store, http="127.0.0.1:0", **TOKENS) as server:
        with onlinesvc.connect(server.address, token=ADMIN) as client:
            client.create_pool("private", experts=["a"]).predict("e1", {"a": 1.0})
        yield server


def verdict(server, path, token):
    """On the wire every kind of call is a stream, and no bytes are an empty request."""
    metadata = [("authorization", f"Bearer {token}")] if token else None
    with grpc.insecure_channel(server.address) as channel:
        call = channel.stream_stream(path)(iter([b""]), metadata=metadata, timeout=30)
        try:
            list(call)
        except grpc.RpcError as error:
            if error.code().name in ("UNAUTHENTICATED", "PERMISSION_DENIED", "UNIMPLEMENTED"):
                return error.code().name
        return "let in"


@pytest.mark.parametrize("method", [method.name for method in wire.SERVICE.methods])
def test_every_rpc_needs_a_token_with_its_role(server, method):
    path = f"/{wire.SERVICE.full_name}/{method}"
    roles = [READ, PREDICT, ADMIN]
    lowest = 0 if method in READING.split() else 1 if method in PREDICTING.split() else 2
    assert {token: verdict(server, path, token) for token in [None, WRONG, *roles]} == {
        **dict.fromkeys([None, WRONG], "UNAUTHENTICATED"),
        **dict.fromkeys(roles[:lowest], "PERMISSION_DENIED"),
        **dict.fromkeys(roles[lowest:], "let in"),
    }


def test_reflection_needs_any_token_and_an_unknown_version_of_it_is_unimplemented(server):
    verdicts = [verdict(server, REFLECTION, token) for token in (None, WRONG, READ, PREDICT, ADMIN)]
    assert verdicts == ["UNAUTHENTICATED"] * 2 + ["let in"] * 3
    unknown = REFLECTION.replace("v1alpha", "v9")
    assert verdict(server, unknown, READ) == "UNIMPLEMENTED"
    assert verdict(server, unknown, None) == "UNAUTHENTICATED"


def test_grpc_health_is_open(server):
    with grpc.insecure_channel(server.address) as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert reply.status == reply.SERVING


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def basic(token):
    return {"Authorization": "Basic " + base64.b64encode(f"anyone:{token}".encode()).decode()}


@pytest.mark.parametrize("scheme", [bearer, basic])
def test_every_page_but_health_needs_a_token_of_any_role(server, tmp_path, scheme):
    with closing(open_store(f"sqlite:///{tmp_path}/routes.db")) as store:
        paths = [*Site(Service(Pools(store), Meter()), Meter(), Guard(Access({}), ())).routes()]
    assert {"/", "/metrics", "/api/event"} < {*paths}
    for path in paths:
        tried = [None, *map(scheme, (WRONG, READ, SPARE, PREDICT, ADMIN))]
        pages = [get(server.url, path, headers, pool="private", event="e1") for headers in tried]
        strangers = 200 if path in ("/healthz", "/readyz") else 401
        assert [page.status for page in pages] == [strangers] * 2 + [200] * 4, path
        assert "private" not in pages[0].text + pages[1].text
    assert get(server.url, "/nothing").status == 401
    assert get(server.url, "/").headers["WWW-Authenticate"].startswith("Basic ")


@given(
    st.sampled_from(["", "Basic ", "Bearer "]), st.from_regex(r"[ -~\xa1-\xff]*", fullmatch=True)
)
def test_a_malformed_header_is_no_token(server, scheme, rest):
    assert get(server.url, "/metrics", {"Authorization": scheme + rest}).status == 401


def test_the_client_says_what_is_missing_and_refusals_are_counted(server):
    refusals = ("calls_total", "DeletePool", "PERMISSION_DENIED")
    before = scrape(server.url, bearer(READ)).get(refusals, 0)
    for token, error, said in [
        (None, onlinesvc.Unauthenticated, "needs a token"),
        (WRONG, onlinesvc.Unauthenticated, "token is wrong"),
        (PREDICT, onlinesvc.PermissionDenied, "needs the role admin; the token has predict"),
    ]:
        with onlinesvc.connect(server.address, token=token) as c, pytest.raises(error, match=said):
            c.delete_pool("private")
    with onlinesvc.connect(server.address, token=READ) as client:
        assert client.list_pools() == ["private"]
    assert scrape(server.url, bearer(READ))[refusals] == before + 1


@pytest.mark.parametrize(
    ("tokens", "said"),
    [
        ({Role.ADMIN: "hunter2"}, "16 or more"),
        ({Role.ADMIN: " "}, "16 or more"),
        ({Role.READ: f"{READ},"}, "16 or more"),
        ({Role.READ: READ, Role.ADMIN: READ}, "two roles"),
        ({Role.READ: f"{READ} for a, {READ} for b"}, "two lists"),
        ({Role.READ: f"{SPARE} {READ}"}, "put commas between"),
        ({Role.READ: f"{READ} for"}, "TOKEN for"),
        ({Role.ADMIN: f"{READ} for load,recommendations-europe"}, "spaces between the pools"),
    ],
)
def test_weak_or_shared_tokens_are_refused_and_not_repeated(tokens, said):
    with pytest.raises(onlinesvc.InvalidInput, match=said) as caught:
        Access(tokens)
    assert "hunter2" not in str(caught.value)
    assert READ not in str(caught.value)


@pytest.mark.parametrize("port", ["listen", "http"])
def test_neither_port_listens_beyond_loopback_without_a_token(tmp_path, port):
    server = ThreadServer(f"sqlite:///{tmp_path}/pools.db", **{port: "0.0.0.0:0"})
    with pytest.raises(onlinesvc.Refused, match=r"ONLINESVC_ADMIN_TOKEN.*--allow-open"), server:
        pass
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "service.invalid"])
def test_a_token_or_the_operators_word_allows_any_address(host):
    Access({Role.READ: READ}).check_listening(Address(host, 1))
    Access({}, allow_open=True).check_listening(Address(host, 1))
    with pytest.raises(onlinesvc.Refused):
        Access({Role.READ: ""}).check_listening(Address(host, 1))


@pytest.mark.parametrize("address", ["service.invalid:1", "127.0.0.1:1,service.invalid:1"])
def test_the_client_sends_no_token_in_the_clear_beyond_loopback_unless_told(address):
    with pytest.raises(onlinesvc.Refused, match="unencrypted"):
        onlinesvc.connect(address, token=READ)
    for consent in ({"tls": True}, {"allow_plaintext": True}):
        onlinesvc.connect(address, token=READ, **consent).close()  # it opens nothing until a call


def test_tls_covers_both_ports(tmp_path):
    cert, key = certificate(tmp_path)
    options = {"http": "127.0.0.1:0", "tls_cert": cert, "tls_key": key, "admin_token": ADMIN}
    with ThreadServer(f"sqlite:///{tmp_path}/pools.db", **options) as server:
        with onlinesvc.connect(server.address, token=ADMIN, tls=cert) as client:
            assert client.create_pool("p", experts=["a"]).predict("e", {"a": 2.0}).value == 2
        for tls in (False, True):  # no TLS, and the usual authorities
            with (
                onlinesvc.connect(server.address, token=ADMIN, tls=tls, timeout=0.3) as client,
                pytest.raises((onlinesvc.Unavailable, onlinesvc.Timeout)),
            ):
                client.list_pools()
        trusting = ssl.create_default_context(cafile=cert)
        assert server.url.startswith("https://")
        assert get(server.url, "/api/pools", bearer(ADMIN), tls=trusting).json()["total"] == 1
        assert get(server.url, "/api/pools", tls=trusting).status == 401
        with pytest.raises(ConnectionError):
            get(server.url, "/healthz")


def test_wrong_tls_files_are_refused_by_name(tmp_path):
    cert, key = certificate(tmp_path)
    for files, said in [
        ({"tls_cert": cert}, "both"),
        ({"tls_cert": key, "tls_key": cert}, "cannot use .*key.pem"),
    ]:
        server = ThreadServer(f"sqlite:///{tmp_path}/pools.db", **files)
        with pytest.raises(onlinesvc.InvalidInput, match=said), server:
            pass
    for wrong in (key, tmp_path / "missing.pem"):
        with pytest.raises(onlinesvc.InvalidInput, match=wrong.name):
            onlinesvc.connect("127.0.0.1:1", tls=wrong)
