"""Events sent through two real servers while processes are killed and replies are cut off."""

import itertools
import re
import socket
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from typing import NamedTuple

import numpy as np
import redis

import onlinesvc
from onlinesvc import Status
from tests.redis_servers import RedisServer, wait_until
from tests.servers import ProcessServer

ROUTES = ("redis", "sqlite", "streams")
_EXPERTS = list("abcd")
_PATIENCE = 900  # seconds


def stream_of(pool):
    return f"onlinesvc:{{pool:{pool}}}:feedback"


def is_commit_reply(chunk):
    """Redis answers a commit with its clock, in microseconds."""
    return re.fullmatch(rb":\d{16}\r\n", chunk)


def is_grpc_reply(chunk):
    """Whether one of these HTTP/2 frames is DATA."""
    at = 0
    while at + 9 <= len(chunk):
        if chunk[at + 3] == 0:
            return True
        at += 9 + int.from_bytes(chunk[at : at + 3])
    return False


class Proxy:
    """Passes TCP on to a loopback port. Once `armed`, it hangs up in place of the next reply."""

    def __init__(self, port, is_reply):
        self._port, self._is_reply = int(port), is_reply
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.armed, self.cuts = False, 0

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._join, args=(near,), daemon=True).start()

    def _join(self, near):
        with suppress(OSError), near, socket.create_connection(("127.0.0.1", self._port)) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            requests = threading.Thread(target=self._pump, args=(near, far, False), daemon=True)
            requests.start()
            self._pump(far, near, True)
            requests.join()

    def _pump(self, source, sink, replies):
        with suppress(OSError):
            while chunk := source.recv(1 << 18):
                if replies and self.armed and self._is_reply(chunk):
                    self.armed, self.cuts = False, self.cuts + 1
                    break
                sink.sendall(chunk)
        _hang_up(source)
        _hang_up(sink)


def _hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


class Findings(NamedTuple):
    faults: Counter  # how many of each kind really happened
    receipts: Counter
    stats: onlinesvc.Stats
    weight_error: float  # the largest, against the offline calculation
    failures: list[str]


class _Traffic:
    """Every event predicted once, and its outcome sent once, or twice for a tenth of them."""

    def __init__(self, events, batch):
        self.random = np.random.default_rng(5)
        self.ids = np.array([f"event-{number}" for number in range(events)], object)
        self.advice = self.random.normal(size=(events, len(_EXPERTS)))
        self.outcomes = self.random.normal(size=events)
        self.served = np.full(events, np.nan)
        self.receipts = []  # rows, and their statuses
        # At this rate no weight vanishes, and one event moves them by far more than 1e-9.
        self.eta = events**-0.5
        twice = self.random.choice(events, events // 10, replace=False)
        shuffled = self.random.permutation(np.r_[np.arange(events), twice])
        self.predictions = np.array_split(np.arange(events), events // batch)
        self.answers = np.array_split(shuffled, len(shuffled) // batch)

    def calls(self, predict, answer):
        """The last fifth of the predictions race the first outcomes."""
        ahead = len(self.predictions) * 4 // 5
        first = [(predict, rows) for rows in self.predictions]
        mixed = itertools.zip_longest(first[ahead:], [(answer, rows) for rows in self.answers])
        return first[:ahead] + [call for pair in mixed for call in pair if call]

    def revise(self, pool, rows):
        self.outcomes[rows] = self.random.normal(size=len(rows))
        pool.feedback_many(self.ids[rows], self.outcomes[rows], revise=True)

    def offline_loss(self, log):
        """Hedge's mean loss had it been told the last outcomes at first, with the delays seen."""
        rows = np.array([int(id_.removeprefix("event-")) for id_ in log["id"]])
        advice, outcomes = self.advice[rows], self.outcomes[rows]
        losses = ((advice - outcomes[:, None]) ** 2)[np.argsort(log["learned_as"])]
        seen = np.vstack((0 * losses[0], losses.cumsum(0)))[np.array(log["learned_before"], int)]
        weights = np.exp(-self.eta * (seen - seen.min(axis=1, keepdims=True)))
        return np.mean(((weights * advice).sum(axis=1) / weights.sum(axis=1) - outcomes) ** 2)

    def judge(self, pool, faults):
        stats, log, events = pool.stats(), pool.export(), len(self.ids)
        losses = ((self.advice - self.outcomes[:, None]) ** 2).sum(axis=0)
        weights = np.exp(-self.eta * (losses - losses.min()))
        error = np.abs([stats.weights[e] for e in _EXPERTS] - weights / weights.sum()).max()
        receipts, applied = Counter(), np.zeros(events, int)
        for rows, statuses in self.receipts:
            receipts.update(status.name for status in statuses)
            np.add.at(applied, rows, np.equal(statuses, Status.APPLIED))
        rows = np.array([int(id_.removeprefix("event-")) for id_ in log["id"]])
        checks = {
            "every event is predicted and resolved": stats.predicted == stats.resolved == events,
            "nothing is left over": not (stats.pending or stats.waiting or stats.backlog),
            "no outcome is refused": not (stats.conflicts or stats.late or receipts["INVALID"]),
            "the weights are the offline ones": error <= 1e-9,
            "the loss is the offline one": abs(stats.loss - self.offline_loss(log)) <= 1e-9,
            "no outcome is applied twice": applied.max() <= 1,
            "each event is stored once": np.array_equal(np.sort(rows), np.arange(events)),
            "each answer is the stored one": np.array_equal(log["prediction"], self.served[rows]),
            "each outcome is the stored one": np.array_equal(log["outcome"], self.outcomes[rows]),
        }
        failures = [check for check, holds in checks.items() if not holds]
        return Findings(faults, receipts, stats, float(error), failures)


def run(folder, route, events, batch, legs, revisions=0):
    """Send the traffic in `legs`. In each, replies are cut off and a process is killed.

    Then come so many rounds of `revisions`, each with a kill while the pool is relearning.
    """
    traffic, faults = _Traffic(events, batch), Counter()
    with ExitStack() as stack:
        proxies, victims, url = [], [], f"sqlite:///{folder}/pools.db"
        if route != "sqlite":
            store = stack.enter_context(RedisServer(folder))
            proxy = stack.enter_context(Proxy(store.port, is_commit_reply))
            proxies, victims = [("Redis replies cut", proxy)], [("Redis kills", store)]
            url = f"redis://{proxy.address}"
        addresses = []
        for _ in range(2):
            server = stack.enter_context(ProcessServer(folder, url))
            proxy = stack.enter_context(Proxy(server.address.split(":")[1], is_grpc_reply))
            proxies.append(("server replies cut", proxy))
            victims.insert(len(addresses) * 2, ("server kills", server))
            addresses.append(proxy.address)
        client = stack.enter_context(onlinesvc.connect(addresses, timeout=_PATIENCE))
        pool = client.create_pool(
            "hot", experts=_EXPERTS, rule="hedge", params={"eta": traffic.eta}, memory=events
        )

        def predict(rows):
            traffic.served[rows] = pool.predict_many(traffic.ids[rows], traffic.advice[rows]).values

        def answer(rows):
            receipts = pool.feedback_many(traffic.ids[rows], traffic.outcomes[rows])
            traffic.receipts.append((rows, receipts.statuses))

        def append(rows):
            entries = list(zip(traffic.ids[rows], traffic.outcomes[rows].tolist(), strict=True))
            wait_until(lambda: _appended(store, entries), "Redis to take the outcomes", _PATIENCE)

        calls = traffic.calls(predict, append if route == "streams" else answer)
        senders = stack.enter_context(ThreadPoolExecutor(4))
        parts = np.array_split(np.arange(len(calls)), legs)
        for part, (kind, victim) in zip(parts, itertools.cycle(victims)):
            for _, proxy in proxies:
                proxy.armed = True
            sent = [senders.submit(*calls[number]) for number in part]
            wait(sent[len(sent) // 3 :], return_when=FIRST_COMPLETED)
            if calls[part[0]][0] is append:
                _wait_for_a_reader(store)
            victim.kill()
            victim.start()
            faults[kind] += 1
            for call in sent:
                call.result()
            wait_until(lambda: pool.stats().backlog <= 4 * batch, "the stream", _PATIENCE)
        wait_until(lambda: not pool.stats().backlog, "the stream to drain", _PATIENCE)
        for _, (kind, victim) in zip(range(revisions), itertools.cycle(victims)):
            for _, proxy in proxies:
                proxy.armed = True
            traffic.revise(pool, traffic.random.choice(events, batch, replace=False))
            settling = [senders.submit(pool.settle, _PATIENCE) for _ in addresses]
            late = senders.submit(traffic.revise, pool, traffic.random.choice(events, 1))
            time.sleep(traffic.random.uniform(0, events * 2e-6))
            faults["kills while relearning"] += not all(call.done() for call in settling)
            victim.kill()
            victim.start()
            faults[kind] += 1
            for call in (*settling, late):
                call.result()
        wait_until(lambda: (s := pool.stats()).relearned == s.corrections, "relearning", _PATIENCE)
        for kind, proxy in proxies:
            faults[kind] += proxy.cuts
        return traffic.judge(pool, faults)


def append_outcomes(store, pool, entries):
    with store.client() as client, client.pipeline(transaction=False) as pipeline:
        for id_, outcome in entries:
            pipeline.xadd(stream_of(pool), {"id": id_, "outcome": outcome})
        pipeline.execute()


def _appended(store, entries):
    with suppress(redis.ConnectionError, redis.TimeoutError):
        append_outcomes(store, "hot", entries)
        return True
    return False


def _wait_for_a_reader(store):
    """Until a server holds entries that it has not finished, or a second has passed."""
    deadline = time.monotonic() + 1
    with store.client() as client:
        while time.monotonic() < deadline:
            if any(group["pending"] for group in client.xinfo_groups(stream_of("hot"))):
                return
