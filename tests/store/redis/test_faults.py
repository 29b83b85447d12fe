"""A Redis that is unfit, guarded, full, down or changing."""

import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from itertools import islice

import pytest
from redis import ResponseError

from onlinesvc.errors import Exhausted, Refused, Unavailable
from onlinesvc.store.contract import FULL, Changes, Commit, Conflict
from onlinesvc.store.redis import store as redis_store
from onlinesvc.store.redis.keys import keys
from onlinesvc.store.urls import open_store
from tests import certificates
from tests.redis_servers import RedisCluster, RedisServer, free_port, wait_until
from tests.store.spaces import LARGE, either_size, gather, increment, numbered, write

NO_CONFIG = ("--rename-command", "CONFIG", "")


@pytest.mark.parametrize("hidden", [(), NO_CONFIG])
def test_a_policy_that_could_evict_a_pool_is_refused(tmp_path, hidden):
    with (
        RedisServer(tmp_path, "--maxmemory-policy", "allkeys-lru", *hidden) as server,
        pytest.raises(Refused, match=r"allkeys-lru.*noeviction"),
    ):
        open_store(server.url)


def test_every_node_of_a_cluster_is_checked(cluster):
    cluster.nodes[2].call("CONFIG", "SET", "maxmemory-policy", "allkeys-lfu")
    try:
        with pytest.raises(Refused, match=str(cluster.nodes[2].port)):
            open_store(cluster.url)
    finally:
        cluster.nodes[2].call("CONFIG", "SET", "maxmemory-policy", "noeviction")


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (("--appendonly", "no"), "none"),
        (("--appendonly", "no", "--save", "60 1"), "snapshots only"),
        (("--appendfsync", "everysec"), "everysec"),
        (("--no-appendfsync-on-rewrite", "yes"), "no-appendfsync-on-rewrite: a crash"),
        (("--maxmemory-policy", "volatile-lru", *NO_CONFIG), "sync unknown"),
    ],
)
def test_persistence_is_reported(tmp_path, opened, args, said):
    with RedisServer(tmp_path, *args) as server:
        assert said in opened(server.url).describe()["persistence"]


@pytest.mark.parametrize("args", [(), ("--save", "3600 1"), NO_CONFIG])
def test_a_redis_with_no_log_is_refused_unless_meant_and_can_be_backed_up(tmp_path, opened, args):
    with RedisServer(tmp_path, "--appendonly", "no", *args) as server:
        plain = server.url.partition("?")[0]
        for url in (plain, f"{plain}?allow_data_loss=false"):
            with pytest.raises(Refused, match=r"appendonly yes.*\?allow_data_loss=true"):
                open_store(url)
        write(opened(f"{plain}?allow_data_loss=true"))
        with closing(open_store(plain, create=False)) as store:
            assert store.spaces() == {"p": None}


def test_the_command_in_that_refusal_makes_redis_fit(tmp_path, opened):
    with RedisServer(tmp_path, "--appendonly", "no", "--appendfsync", "everysec") as server:
        plain = server.url.partition("?")[0]
        with pytest.raises(Refused) as refusal:
            open_store(plain)
        server.call(*str(refusal.value).split("`")[1].split())
        assert opened(plain).describe()["persistence"] == "every commit is synced to disk"


def test_one_full_shard_makes_a_cluster_full(cluster, opened):
    store = opened(cluster.url)
    cluster.nodes[2].call("CONFIG", "SET", "maxmemory", 1)
    try:
        cause, detail = store.probe()
        assert (cause, str(cluster.nodes[2].port) in detail) == (FULL, True)
    finally:
        cluster.nodes[2].call("CONFIG", "SET", "maxmemory", 0)
    assert store.probe() is None


def test_a_redis_that_is_busy_while_a_database_is_selected_is_waited_for(tmp_path, opened):
    def busy():
        try:
            return not server.call("PING")
        except ResponseError:
            return True

    with RedisServer(tmp_path, "--busy-reply-threshold", 1) as server, ThreadPoolExecutor() as pool:
        pool.submit(server.call, "EVAL", "while true do end", 0)
        try:
            wait_until(busy, "the script to start")
            with pytest.raises(Unavailable, match="BUSY"):
                open_store(f"{server.url}/3?socket_timeout=0.5")
            opening = pool.submit(opened, f"{server.url}/3?socket_timeout=60")
            assert not wait([opening], timeout=0.2).done
        finally:
            server.call("SCRIPT", "KILL")
        write(opening.result())
        assert server.call("INFO", "keyspace").keys() == {"db3"}


def test_an_unknown_format_is_refused_untouched(server):
    server.call("HSET", "onlinesvc:spaces", "p", 999)
    with pytest.raises(Refused, match="format version 999"):
        open_store(server.url)
    assert server.call("KEYS", "*") == [b"onlinesvc:spaces"]


def certified(folder, name):
    """A self-signed certificate for a name, and the arguments that make Redis use it."""
    certificate, key = certificates.certificate(folder, name)
    return certificate, (
        *("--tls-cert-file", certificate, "--tls-key-file", key),
        *("--tls-ca-cert-file", certificate, "--tls-auth-clients", "no"),
    )


@pytest.mark.parametrize(
    ("others", "accepted"), [("DNS:localhost", True), ("IP:127.0.0.1", True), ("DNS:else", False)]
)
def test_a_tls_cluster_that_announces_addresses_may_show_the_name_in_the_url(
    tmp_path, opened, others, accepted
):
    (tmp_path / "others").mkdir()
    mine, theirs = certified(tmp_path, "DNS:localhost"), certified(tmp_path / "others", others)
    trusted = tmp_path / "trusted.pem"
    trusted.write_text(mine[0].read_text() + theirs[0].read_text())
    ports = [free_port() for _ in range(3)]
    by_address = ("--cluster-announce-ip", "127.0.0.1")
    own = [
        (*args, "--tls-port", port, "--cluster-announce-port", port, *by_address)
        for (_, args), port in zip([mine, theirs, theirs], ports, strict=True)
    ]
    with RedisCluster(tmp_path, own_args=own):
        url = f"rediss+cluster://localhost:{ports[0]}?ssl_ca_certs={trusted}"
        if not accepted:
            with pytest.raises(Unavailable, match="mismatch"):
                open_store(url)
            return
        store = opened(url)
        for n in range(20):
            write(store, f"pool:{n}")
        assert (len(store.spaces()), store.probe()) == (20, None)
        assert store.describe()["address"] == ", ".join(sorted(f"127.0.0.1:{p}" for p in ports))


def test_a_password_and_tls_work_and_stay_secret(tmp_path, opened):
    (certificate, tls), port = certified(tmp_path, "IP:127.0.0.1"), free_port()
    with RedisServer(tmp_path, "--tls-port", port, *tls, "--requirepass", "hunter/2"):
        url = f"rediss://:hunter%2F2@127.0.0.1:{port}/3?ssl_ca_certs={certificate}"
        store = opened(url)
        increment(store)
        assert store.read("p", ["count"]).records == [b"1"]
        assert "hunter" not in str(store.describe())
        for wrong, error, said in [
            (url.replace("%2F2", "3"), Refused, "password"),
            (url.replace(":hunter%2F2@", ""), Refused, "password"),
            (url.partition("?")[0], Unavailable, "certificate verify failed"),
        ]:
            with pytest.raises(error, match=said) as caught:
                open_store(wrong)
            assert "hunter" not in str(caught.value)


def test_a_user_confined_to_our_keys_can_work(tmp_path, opened):
    user = ("--user", "svc", "on", ">pw", "~onlinesvc:*", "+@all", "-@dangerous", "+info")
    with RedisServer(tmp_path, *user) as server:
        store = opened(server.url.replace("//", "//svc:pw@"))
        increment(store)
        store.load("q", store.dump("p"), replace=False)
        assert store.delete("p")
        assert store.spaces() == {"q": None}
        assert store.probe() is None
        assert "sync unknown" in store.describe()["persistence"]


def test_a_full_redis_refuses_whole_commits_and_still_reads_dumps_and_deletes(tmp_path, opened):
    with RedisServer(tmp_path) as server:
        store = opened(server.url)
        version = write(store, records={"a": b"1"})
        server.call("CONFIG", "SET", "maxmemory", 1)
        with store.turn("p"), pytest.raises(Exhausted, match="maxmemory"):
            write(store, records={"b": b"2"}, dropped_records=["a"])
        with pytest.raises(Exhausted):
            store.load("p", [Changes()], replace=True)
        assert store.read("p").version == version
        assert gather(store.dump("p")) == {"a": b"1"}
        assert store.delete("p")
        assert server.call("KEYS", "*") == []


@pytest.mark.parametrize("count", [5_000, 20_000])  # by the script, and under WATCH
def test_the_commit_that_fills_redis_is_written_whole(tmp_path, opened, count):
    with RedisServer(tmp_path, "--maxmemory", "8mb") as server:
        store, done = opened(server.url), 0
        with suppress(Exhausted):
            while done < 100:
                write(store, records=numbered(count, f"{done}:") | {"done": b"%d" % (done + 1)})
                done += 1
        records = gather(store.dump("p"))
        assert 0 < done < 100
        assert (int(records.pop("done")), len(records)) == (done, done * count)


@pytest.mark.parametrize("forbidden", ["watch", "multi", "exec"])
def test_a_large_commit_is_checked_even_where_transactions_are_forbidden(server, opened, forbidden):
    server.call("ACL", "SETUSER", "some", "reset", "on", ">pw", "~*", "+@all", f"-{forbidden}")
    store = opened(server.url.replace("//", "//some:pw@"))
    stale = write(store)
    write(store, records=LARGE)
    with pytest.raises(Conflict):
        store.commit("p", stale, Changes({"a": b"1"} | LARGE))
    assert gather(store.dump("p")) == LARGE


def test_a_large_commit_loses_to_one_that_comes_after_its_check(server, opened):
    class Racing(dict):
        def items(self):  # read between the check and the writes
            wait_until(
                lambda: any("x" in it["flags"] for it in server.call("CLIENT LIST")), "MULTI"
            )
            del Racing.items
            write(other, records={"a": b"first"})
            return self.items()

    store, other = opened(server.url), opened(server.url)
    with pytest.raises(Conflict):
        store.commit("p", write(store), Changes(Racing(LARGE)))
    assert gather(store.dump("p")) == {"a": b"first"}


def test_a_killed_redis_is_unavailable_and_comes_back_with_its_data(tmp_path, opened):
    with RedisServer(tmp_path) as server:
        store, idle = opened(server.url), opened(server.url)
        increment(store)
        server.kill()
        with pytest.raises(Unavailable, match=str(server.port)):
            store.read("p")
        server.start()
        increment(store)
        increment(idle)  # whose connection died unnoticed
        assert store.read("p", ["count"]).records == [b"3"]


def test_a_hung_redis_is_unavailable_and_its_late_reply_misleads_nobody(tmp_path, opened):
    with RedisServer(tmp_path) as server:
        write(opened(server.url), records={"a": b"1", "b": b"2"})
        store = opened(f"{server.url}?socket_timeout=1")
        server.process.send_signal(signal.SIGSTOP)
        with pytest.raises(Unavailable, match="Timeout"):
            store.read("p", ["a"])
        server.process.send_signal(signal.SIGCONT)
        assert store.read("p", ["b"]).records == [b"2"]


@pytest.mark.parametrize(
    ("ballast", "last"), [({}, b"EVALSHA"), (LARGE, b"EXEC")], ids=["small", "large"]
)
def test_a_commit_whose_reply_is_lost_is_not_called_a_conflict(server, opened, ballast, last):
    def relay(listener):
        with (
            listener.accept()[0] as near,
            socket.create_connection(("127.0.0.1", server.port)) as far,
        ):
            far.settimeout(0.01)
            near.settimeout(0.01)
            while True:
                with suppress(TimeoutError):
                    far.sendall(request := near.recv(1 << 16))
                    if last in request or not request:
                        return
                with suppress(TimeoutError):
                    near.sendall(far.recv(1 << 16))

    direct = opened(server.url)
    version = write(direct)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=relay, args=(listener,))
        thread.start()
        store = opened(f"redis://127.0.0.1:{listener.getsockname()[1]}")
        with pytest.raises(Unavailable):
            store.commit("p", version, Changes({"a": b"1"} | ballast))
        thread.join()
    wait_until(lambda: direct.read("p", ["a"]).records == [b"1"], "the commit")


def test_nothing_is_confirmed_until_the_replicas_have_it(tmp_path, opened):
    with (
        RedisServer(tmp_path / "a", "--repl-diskless-sync-delay", 0) as primary,
        RedisServer(tmp_path / "b", "--replicaof", "127.0.0.1", primary.port) as replica,
    ):
        primary.call("SET", "warm", 1)
        wait_until(lambda: "online" in str(primary.call("INFO", "replication")), "the replica")
        increment(opened(f"{primary.url}?replicas=1&socket_timeout=20"), ballast=LARGE)
        assert opened(replica.url).read("p", ["count"]).records == [b"1"]
        with pytest.raises(Unavailable, match="read only"):
            increment(opened(replica.url))
        replica.kill()
        store = opened(f"{primary.url}?replicas=1&socket_timeout=1")
        for ballast in ({}, LARGE):
            with pytest.raises(Unavailable, match="0 of 1 replicas"):
                store.commit("p", opened(primary.url).read("p").version, Changes(ballast))
        with pytest.raises(Unavailable, match="0 of 1 replicas"):
            store.read("p")


def test_a_cluster_spreads_spaces_and_a_delete_leaves_no_keys(cluster, opened):
    store = opened(cluster.url)
    for n in range(20):
        write(store, f"pool:{n}")
    assert all(node.call("DBSIZE") > 1 for node in cluster.nodes)
    unfinished = store.dump("pool:1")
    next(unfinished)
    assert all(store.delete(space) for space in store.spaces())
    assert [node.call("DBSIZE") for node in cluster.nodes] == [0, 0, 0]
    unfinished.close()


@either_size
def test_commits_go_on_at_each_step_of_moving_a_slot(cluster, opened, ballast):
    store = opened(cluster.url)
    increment(store)
    steps = 0
    for _ in cluster.move_slot("{p}"):
        with store.turn("p"):
            increment(store, ballast=ballast)
        increment(opened(cluster.url), ballast=ballast)
        assert store.spaces() == {"p": None}
        steps += 1
    assert steps == 3
    assert store.read("p", ["count"]).records == [b"7"]


def test_a_dump_misses_nothing_when_its_slot_moves_midway(cluster, opened):
    store, records = opened(cluster.url), numbered(3000)
    write(store, records=records)
    pieces = store.dump("p")
    early = list(islice(pieces, 7))
    write(store, dropped_records=list(records)[::2])
    list(cluster.move_slot("{p}"))
    assert gather([*early, *pieces]) == records


def test_a_slot_that_starts_to_move_during_a_load_loses_nothing(cluster, opened):
    store, move = opened(f"{cluster.url}?socket_timeout=1"), cluster.move_slot("{p}")
    write(store, records={"a": b"old"})

    def pieces():
        yield Changes({"a": b"new"})
        next(move)

    with pytest.raises(Unavailable):
        store.load("p", pieces(), replace=True)
    list(move)
    assert store.read("p", ["a"]).records == [b"old"]


def test_a_dead_shard_fails_only_its_own_commits_even_if_the_url_names_it(tmp_path, opened):
    with RedisCluster(tmp_path) as cluster:
        spaces, dead = [f"pool:{n}" for n in range(12)], cluster.nodes[0]
        versions = [write(opened(cluster.url), space) for space in spaces]
        lost = {space for space in spaces if keys(space).data.encode() in dead.call("KEYS", "*")}
        store = opened(cluster.url)
        dead.kill()
        results = store.commit_all(
            [Commit(*it, Changes(LARGE)) for it in zip(spaces, versions, strict=True)]
        )
        assert 0 < len(lost) < len(spaces)
        for space, result in zip(spaces, results, strict=True):
            if space in lost:
                assert isinstance(result, Unavailable)
            else:
                assert store.read(space).version == result.version


@pytest.mark.parametrize("upset", [lambda s: s.delete("p"), lambda s: next(s.dump("p"))])
def test_a_dump_that_can_no_longer_be_of_one_moment_fails(server, opened, upset):
    store = opened(server.url)
    write(store, records=numbered(2000))
    pieces = store.dump("p")
    next(pieces)
    upset(store)
    with pytest.raises(Refused, match="during its backup"):
        list(pieces)


def test_what_a_killed_backup_or_restore_leaves_expires(server, opened, monkeypatch):
    monkeypatch.setattr(redis_store, "_LEASE", 1)
    store = opened(server.url)
    write(store, records=numbered(2000))
    stalled = store.dump("p")
    next(stalled)

    def pieces():
        yield Changes({"a": b"1"})
        wait_until(lambda: server.call("DBSIZE") == 2, "the leases to end")
        yield Changes({"b": b"2"})

    with pytest.raises(Unavailable, match="unfinished copy"):
        store.load("q", pieces(), replace=False)
    write(store, dropped_records=["e1"])
    assert server.call("DBSIZE") == 2
    with pytest.raises(Refused):
        list(stalled)
