"""A server's start and end, and its store's failures."""

import itertools
import sqlite3
from contextlib import closing, suppress

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

import onlinesvc
from onlinesvc import Status, wire
from onlinesvc.store.sqlite import database
from onlinesvc.v1 import service_pb2 as pb
from onlinesvc.v1.service_pb2_grpc import OnlineServiceStub
from tests.redis_servers import RedisServer, wait_until
from tests.servers import ProcessServer, ThreadServer


def event(id_):
    return pb.PredictRequest(pool="p", ids=[str(id_)], experts=["a"], advice=[1])


def is_healthy(channel, service=""):
    reply = health_pb2_grpc.HealthStub(channel).Check(
        health_pb2.HealthCheckRequest(service=service)
    )
    return reply.status == reply.SERVING


def refusal(channel):
    """The status of a prediction, and whether it is marked as worth another try."""
    with pytest.raises(grpc.RpcError) as raised:
        OnlineServiceStub(channel).Predict(event("refused"))
    trailers = [key for key, _ in raised.value.trailing_metadata()]
    return raised.value.code().name, wire.RETRY_TRAILER in trailers


def test_health_and_reflection_answer(address):
    with grpc.insecure_channel(address) as channel:
        assert is_healthy(channel)
        assert is_healthy(channel, wire.SERVICE.full_name)
        described = ProtoReflectionDescriptorDatabase(channel)
        assert wire.SERVICE.full_name in described.get_services()
        [service] = described.FindFileContainingSymbol(wire.SERVICE.full_name).service
        assert "StreamFeedback" in [method.name for method in service.method]


def test_a_second_server_cannot_share_the_port(address, tmp_path):
    second = ThreadServer(f"sqlite:///{tmp_path}/second.db", listen=address)
    with pytest.raises(onlinesvc.Unavailable, match="port is in use"), second:
        pass


def test_a_redis_that_is_down_gives_unavailable_until_it_is_back(tmp_path):
    with (
        RedisServer(tmp_path) as redis,
        ThreadServer(redis.url) as server,
        onlinesvc.connect(server.address) as client,
        grpc.insecure_channel(server.address) as channel,
    ):
        pool = client.create_pool("p", experts=["a"])
        pool.predict("e", [1])
        redis.kill()
        assert refusal(channel) == ("UNAVAILABLE", True)
        for call in (pool.stats, lambda timeout: pool.predict("e", [1], timeout=timeout)):
            with pytest.raises((onlinesvc.Unavailable, onlinesvc.Timeout)):  # not from a cache
                call(timeout=0.1)
        wait_until(lambda: not is_healthy(channel), "health to fail")
        redis.start()
        assert pool.feedback("e", 1).status == Status.APPLIED
        wait_until(lambda: is_healthy(channel), "health to return")


def test_a_locked_sqlite_file_gives_unavailable_until_it_is_free(address, tmp_path, monkeypatch):
    with (
        onlinesvc.connect(address) as client,
        grpc.insecure_channel(address) as channel,
        closing(sqlite3.connect(tmp_path / "served.db")) as other,
    ):
        pool = client.create_pool("p", experts=["a"])
        monkeypatch.setattr(database, "PATIENCE", 0.05)
        other.execute("BEGIN IMMEDIATE")
        assert refusal(channel) == ("UNAVAILABLE", True)
        other.rollback()
        pool.predict("e", [1])
        assert pool.stats().predicted == 1


def test_a_full_redis_refuses_changes_and_still_answers_reads_and_retries(tmp_path):
    with (
        RedisServer(tmp_path) as redis,
        ThreadServer(redis.url) as server,
        onlinesvc.connect(server.address) as client,
        grpc.insecure_channel(server.address) as channel,
    ):
        pool = client.create_pool("p", experts=["a"])
        first = pool.predict("e", [1])
        redis.call("CONFIG", "SET", "maxmemory", 1)
        assert refusal(channel) == ("RESOURCE_EXHAUSTED", False)
        with pytest.raises(onlinesvc.Exhausted, match="is full"):
            pool.feedback("e", 1)
        assert (pool.stats().predicted, pool.stats().resolved) == (1, 0)
        with ThreadServer(redis.url) as other, onlinesvc.connect(other.address) as uncached:
            assert uncached.pool("p").predict("e", [1]) == first
        redis.call("CONFIG", "SET", "maxmemory", 0)
        assert pool.feedback("e", 1).status == Status.APPLIED


def test_overload_is_shed_and_the_client_rides_it_out(address, monkeypatch):
    with onlinesvc.connect(address) as client, grpc.insecure_channel(address) as channel:
        pool = client.create_pool("p", experts=["a"])
        with monkeypatch.context() as patch:
            patch.setattr("onlinesvc.server.lane.SERVER_BYTES", 0)
            assert refusal(channel) == ("RESOURCE_EXHAUSTED", True)
            [reply] = OnlineServiceStub(channel).StreamPredict(iter([event("e")]))
            assert (reply.failure.status, reply.failure.retry) == ("RESOURCE_EXHAUSTED", True)
            writer = pool.writer()
            writer.send("e", 1)
        writer.flush()
        assert (pool.stats().predicted, pool.stats().waiting) == (0, 1)


def test_sigterm_keeps_all_that_a_busy_stream_was_told_and_exits_cleanly(tmp_path):
    store = f"sqlite:///{tmp_path}/pools.db"
    with ProcessServer(tmp_path, store) as server, grpc.insecure_channel(server.address) as channel:
        stub = OnlineServiceStub(channel)
        stub.CreatePool(pb.Pool(name="p", experts=[pb.Expert(name="a")]))
        replies = stub.StreamPredict(map(event, itertools.count()))
        answered = len(list(itertools.islice(replies, 300)))
        server.process.terminate()
        with suppress(grpc.RpcError):
            for reply in replies:
                answered += bool(reply.values)
        assert replies.code().name in ("UNAVAILABLE", "CANCELLED")
        assert server.process.wait() == 0
        assert "Traceback" not in server.log.read_text()
    with ThreadServer(store) as again, onlinesvc.connect(again.address) as client:
        ids = client.pool("p").export()["id"]
    assert len(ids) >= answered
    assert ids == list(map(str, range(len(ids))))


def test_bytes_that_are_no_request_are_refused_as_such(address):
    with grpc.insecure_channel(address) as channel, pytest.raises(grpc.RpcError) as raised:
        channel.unary_unary(f"/{wire.SERVICE.full_name}/Predict")(b"\xff\xff")
    assert raised.value.code().name == "INVALID_ARGUMENT"
    assert raised.value.details() == "the request is not a PredictRequest"
