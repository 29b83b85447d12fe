"""Readiness beside a store that answers and takes no commits."""

import socket

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import onlinesvc
from onlinesvc.server import health
from tests.pages import get, scrape
from tests.redis_servers import RedisServer, wait_until
from tests.servers import ThreadServer

# What makes Redis sick, what cures it, and the cause that is given. NOBODY is a port held idle.
SICKNESSES = [
    ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "is full"),
    ("REPLICAOF 127.0.0.1 NOBODY", "REPLICAOF NO ONE", "is read-only"),
    ("ACL SETUSER default -@write", "ACL SETUSER default +@all", "is read-only"),
    ("ACL SETUSER default -@scripting", "ACL SETUSER default +@all", "forbids scripts"),
    ("ACL SETUSER default -evalsha", "ACL SETUSER default +@all", "forbids scripts"),
    ("CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0", "refuses writes"),
]


def grpc_health(server):
    with grpc.insecure_channel(server.address) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        reply, call = check.with_call(health_pb2.HealthCheckRequest())
    return reply.status == reply.SERVING, dict(call.trailing_metadata()).get(health.CAUSE_TRAILER)


@pytest.mark.parametrize(("sicken", "cure", "cause"), SICKNESSES)
def test_a_sick_store_is_not_ready_with_the_cause_until_it_is_cured(
    tmp_path, monkeypatch, caplog, sicken, cure, cause
):
    monkeypatch.setattr(health, "_SURVEY_SECONDS", 0.05)
    with (
        RedisServer(tmp_path) as redis,
        socket.create_server(("127.0.0.1", 0)) as nobody,
        ThreadServer(redis.url, http="127.0.0.1:0") as server,
        onlinesvc.connect(server.address) as client,
    ):
        pool = client.create_pool("p", experts=["a"])
        redis.call(*sicken.replace("NOBODY", str(nobody.getsockname()[1])).split())
        wait_until(lambda: get(server.url, "/readyz")[:2] == (503, f"the store {cause}"), cause)
        assert grpc_health(server) == (False, f"the store {cause}")
        assert f"the store {cause}: Redis at 127.0.0.1:{redis.port}" in caplog.text
        assert [scrape(server.url)[name,] for name in ("store_up", "store_writable")] == [1, 0]
        assert get(server.url, "/healthz").status == 200
        assert get(server.url, "/api/pools").json()["total"] == 1
        redis.call(*cure.split())
        wait_until(lambda: get(server.url, "/readyz").status == 200, "readiness")
        assert grpc_health(server) == (True, None)
        assert pool.predict("e", [1]).value == 1


def test_a_server_started_on_a_full_store_is_never_ready_and_deletes_a_pool(tmp_path):
    with RedisServer(tmp_path) as redis:
        with ThreadServer(redis.url) as server, onlinesvc.connect(server.address) as client:
            client.create_pool("p", experts=["a"])
        redis.call("CONFIG", "SET", "maxmemory", 1)
        with ThreadServer(redis.url) as server, onlinesvc.connect(server.address) as client:
            assert grpc_health(server) == (False, "the store is full")
            client.delete_pool("p")
        assert redis.call("KEYS", "*") == []


def test_a_full_store_still_takes_expiry_and_a_smaller_memory(tmp_path):
    with RedisServer(tmp_path) as redis, onlinesvc.local(redis.url) as svc:
        pool = svc.create_pool("p", experts=["a"], wait=3600)
        pool.predict_many(range(300), [[1]] * 300)
        pool.feedback_many(range(200), [1] * 200)
        redis.call("CONFIG", "SET", "maxmemory", 1)
        with pytest.raises(onlinesvc.Exhausted, match="is full"):
            pool.predict("more", [1])
        pool.update(memory=10)
        pool.update(wait=0.001)
        assert (pool.stats().expired, len(pool.export()["id"])) == (100, 10)
