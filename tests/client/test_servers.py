"""Servers that hang, vanish or move."""

import signal
import socket

import pytest

import onlinesvc
from onlinesvc.client import resolver
from tests.certificates import certificate
from tests.redis_servers import wait_until
from tests.servers import ProcessServer, ThreadServer


def named(server, name):
    """Each server has a store of its own, so that an answer tells which one gave it."""
    with onlinesvc.connect(server.address) as client:
        client.create_pool(name, experts=["a"])
    return server.address


def wait_for_answers(client, *names):
    def answering():
        return {name for _ in range(6) for name in client.list_pools()} == set(names)

    wait_until(answering, f"answers from {names}", 60)


@pytest.fixture
def names(monkeypatch):
    """Stands in for DNS. Other names do not resolve."""
    known, real = {}, socket.getaddrinfo

    def look_up(host, port, **named):
        if host not in known:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real(known[host], port, **named)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(resolver, "_FRESH", 0.05)
    return known


def test_calls_leave_a_server_that_hangs_and_come_back_when_it_wakes(tmp_path):
    with (
        ThreadServer(f"sqlite:///{tmp_path}/a.db") as live,
        ProcessServer(tmp_path, f"sqlite:///{tmp_path}/b.db") as hangs,
        onlinesvc.connect([named(hangs, "hangs"), named(live, "live")], timeout=4) as client,
    ):
        wait_for_answers(client, "hangs", "live")
        hangs.process.send_signal(signal.SIGSTOP)
        wait_for_answers(client, "live")
        assert [client.list_pools() for _ in range(20)] == [["live"]] * 20
        with onlinesvc.connect([hangs.address, live.address]) as newcomer:
            assert [newcomer.list_pools() for _ in range(4)] == [["live"]] * 4
        hangs.process.send_signal(signal.SIGCONT)
        wait_for_answers(client, "hangs", "live")


def test_a_name_that_does_not_resolve_holds_up_no_other(address, names):
    with onlinesvc.connect(["nowhere.invalid:1", address]) as client:
        assert [client.list_pools() for _ in range(4)] == [[]] * 4
    with (
        onlinesvc.connect("a.invalid:1,b.invalid:1", timeout=0.5) as client,
        pytest.raises(onlinesvc.Unavailable, match=r"cannot resolve a\.invalid, b\.invalid"),
    ):
        client.list_pools()


def test_names_are_looked_up_again_and_may_have_either_family(tmp_path, names):
    with ThreadServer(f"sqlite:///{tmp_path}/a.db") as old:
        port = old.address.split(":")[1]
        with (
            ThreadServer(f"sqlite:///{tmp_path}/b.db", listen=f"[::1]:{port}") as new,
            ThreadServer(f"sqlite:///{tmp_path}/c.db", listen="[::1]:0") as fixed,
            onlinesvc.connect([f"moves.invalid:{port}", named(fixed, "fixed")]) as client,
        ):
            named(old, "old")
            named(new, "new")
            wait_for_answers(client, "fixed")
            names["moves.invalid"] = "127.0.0.1"
            wait_for_answers(client, "fixed", "old")
            names["moves.invalid"] = "::1"
            wait_for_answers(client, "fixed", "new")


def test_several_servers_are_checked_by_the_first_name(tmp_path):
    cert, key = certificate(tmp_path)
    with ThreadServer(f"sqlite:///{tmp_path}/a.db", tls_cert=cert, tls_key=key) as server:
        by_name = server.address.replace("127.0.0.1", "localhost")
        for addresses in ([by_name], [by_name, server.address], [server.address, by_name]):
            with onlinesvc.connect(addresses, tls=cert) as client:
                assert client.list_pools() == []
