"""What only HTTP has: its codes, its bodies, and the settings that it keeps at hand."""

import base64
import gzip
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

import onlinesvc
from onlinesvc import limits
from onlinesvc.server.jsonapi import bodies
from tests.pages import scrape
from tests.redis_servers import wait_until
from tests.server.jsonapi.calling import JSON, path, send


@pytest.fixture
def pool(server, name):
    return server.client.create_pool(name, experts=["a", "b"])


def test_an_answer_has_only_what_its_kind_of_pool_has(pool, post):
    assert post("predict", {"id": 7, "advice": {"a": 1, "b": 3}}).done == {"id": "7", "value": 2}
    [made] = post("predict", [{"advice": {"a": 1}}]).done
    assert made == {"id": made["id"], "value": 1, "asleep": ["b"]}
    assert post("feedback", {"id": made["id"], "outcome": 1}).done == {"status": "APPLIED"}


def test_a_name_that_was_given_as_a_number_can_be_changed_as_one(server, name):
    send(server.url, "PUT", path(name), {"arms": [1, 2], "unanswered": "ignore"})
    change = {"add_arms": [3], "retire": [1], "add_experts": [7, {"name": 8, "cap": 0}]}
    now = send(server.url, "PATCH", path(name), change).done
    assert (now["arms"], now["experts"], now["caps"]) == (["2", "3"], ["7", "8"], {"8": 0})


@pytest.mark.parametrize(
    ("route", "body", "said"),
    [
        ("predict", b"", "truncated"),
        ("predict", b'{"advice": {"a": NaN}}', "send null"),
        ("predict", b'{"advice": {"a": 1e999}}', "out of range"),
        ("predict", b'{"id": "\xff", "advice": {"a": 1}}', "UTF-8"),
        ("predict", b'{"id": "\\ud800", "advice": {"a": 1}}', "the body"),
        ("predict", b"[" * 100_000, "Expected `object`"),
        ("predict", [], "length >= 1"),
        ("predict", {"advise": {"a": 1}}, "unknown field `advise`"),
        ("predict", {"advice": [1, 2]}, "`$.advice`"),
        ("predict", {"advice": {"a": True}}, "got `bool`"),
        ("predict", {"advice": {"a": ""}}, "advice"),
        ("predict", {"advice": {"a": None, "b": None}}, "every expert is asleep"),
        ("predict", {"id": 1e300, "advice": {"a": 1}}, "give it as text"),
        ("predict", [{"id": "e", "advice": {"a": 1}}, {"advice": {"a": 1}}], "row 1 has none"),
        ("feedback", {"id": "e"}, "missing required field `outcome`"),
        ("feedback", {"id": "e", "outcome": None}, "outcome"),
        ("feedback", [{"id": n, "outcome": 1, "revise": bool(n)} for n in (0, 1)], "the same in"),
        ("feedback?revise=true", {"id": "e", "outcome": 1}, "unknown field `revise`"),
        ("feedback?offset=3", {"id": "e", "outcome": 1}, "give the source"),
        ("feedback?source=a&source=b", {"id": "e", "outcome": 1}, "twice"),
        ("predict?key=n", {"advice": {"a": 1}}, 'takes no "key"'),
        ("retract", {}, "give `id`"),
        ("retract-span", {"since": "yesterday"}, "since"),
        ("retract-span", {"since": 0, "until": 1_800_000_000_000}, "`$.until`"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_named_and_changes_nothing(pool, post, route, body, said):
    answer = post(route, body)
    assert (answer.code, answer.body["error"]["status"]) == (400, "INVALID_ARGUMENT")
    assert said in answer.message
    assert (pool.stats().predicted, pool.stats().waiting) == (0, 0)


def test_a_wrong_route_verb_type_or_pool_says_what_is_right(server, name, pool, post):
    wrong = send(server.url, "GET", path(name, "predict"))
    assert (wrong.code, wrong.headers["Allow"]) == (405, "POST")
    assert (post("predicts").code, 'mean "predict"' in post("predicts").message) == (404, True)
    untyped = post("predict", {"advice": {"a": 1}}, headers={"Content-Type": "text/plain"})
    assert (untyped.code, "application/json" in untyped.message) == (415, True)
    missing = send(server.url, "GET", path("nothing", "stats"))
    assert (missing.code, missing.message) == (404, 'pool: there is no pool "nothing"')


@pytest.mark.parametrize("odd", ["a/b", "{x} ?#%2F+", "größe", "predict"])
def test_any_name_of_a_pool_fits_in_a_path(server, odd):
    send(server.url, "PUT", path(odd), {"experts": ["a"]})
    assert send(server.url, "POST", path(odd, "predict"), {"advice": {"a": 1}}).done["value"] == 1
    assert odd in send(server.url, "GET", "/v1/pools").done["pools"]
    assert send(server.url, "DELETE", path(odd)).done == {}
    assert odd not in server.client.list_pools()


def test_a_large_batch_is_one_transaction_and_may_be_compressed(pool, post):
    rows = b",".join(b'{"id": %d, "advice": {"a": 1}}' % number for number in range(25_000))
    assert post("predict", b'[%s, {"id": 0, "advice": {"a": 2}}]' % rows).code == 400
    assert pool.stats().predicted == 0
    zipped = JSON | {"Content-Encoding": "gzip"}
    assert len(post("predict", gzip.compress(b"[%s]" % rows), headers=zipped).done) == 25_000


def test_input_past_a_limit_is_refused(pool, post, monkeypatch):
    sparse = [{"advice": {f"x{number}": 1}} for number in range(9_000)]
    assert "the limit here is 444" in post("predict", sparse).message
    one_wide = [{"features": {"v": [0] * 9_000}}, *[{}] * 9_000]
    assert "the limit here is 444" in post("predict", one_wide).message
    assert post("predict", b"[%s{}]" % (b"{}," * limits.EVENTS)).code == 400
    assert post("predict", b"[%s{}]" % (b"{}," * 6_000_000)).code == 413
    assert post("predict", b"", headers=JSON | {"Content-Length": str(1 << 40)}).code == 413
    monkeypatch.setattr(limits, "MESSAGE", 10_000)
    zipped = JSON | {"Content-Encoding": "gzip"}
    assert post("predict", gzip.compress(b" " * 20_000), headers=zipped).code == 413


def test_a_stalled_upload_holds_its_room_only_for_a_time(server, name, pool, post, monkeypatch):
    monkeypatch.setattr(bodies, "HELD_BYTES", 1_000)
    monkeypatch.setattr(bodies, "READING_SECONDS", 1)
    head = f"POST {path(name, 'predict')} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2000\r\n"
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as stalled:
        stalled.sendall(f"{head}Content-Type: application/json\r\n\r\n{' ' * 999}".encode())
        wait_until(lambda: post("predict", {}).headers["Retry-After"], "the room to be taken")
        assert b" 408 " in stalled.recv(100)
    assert post("predict", {"advice": {"a": 1}}).code == 200


def test_features_keep_their_kinds(server, name, post):
    pool = server.client.create_pool(name, experts=["a", "b"], classes=["x", "y"], label_budget=1)
    image = {"base64": base64.b64encode(b"\xff\x00").decode()}
    features = {"age": 31, "flag": True, "city": "007", "note": "", "photo": image}
    row = {"advice": {"a": 0.1, "b": 0.9}, "features": features | {"v": [0.5, 2]}}
    for made in (post("predict", row).done, *post("predict", [row, row]).done):
        assert pool.event(made["id"]).features == features | {
            "photo": b"\xff\x00",
            "v_0": 0.5,
            "v_1": 2,
        }


def test_a_whole_number_is_a_probability_unless_it_could_be_a_vote(server, name, post):
    server.client.create_pool(name, experts=["a"], classes=["1", "0"])
    assert "votes or probabilities" in post("predict", {"advice": {"a": 1}}).message
    assert post("predict", {"advice": {"a": "1"}}).done["label"] == "1"


def test_a_pool_that_is_made_anew_is_read_anew(server, name, post):
    server.client.create_pool(name, experts=["a"])
    assert post("predict", {"advice": {"a": 1}}).done["value"] == 1
    server.client.delete_pool(name)
    server.client.create_pool(name, experts=["a"], classes=["x", "y"])
    assert post("predict", {"advice": {"a": 1}}).done["label"] == "y"
    with onlinesvc.local(server.store) as elsewhere:
        time.sleep(1)
        for levels in ([0.1, 0.5], [0.5, 0.9]):
            elsewhere.delete_pool(name)
            elsewhere.create_pool(name, experts=["a"], quantiles=levels)
            assert post("predict", {"advice": {"a": {0.1: 1, 0.5: 5, 0.9: 9}}}).done["value"] == 5


def test_settings_read_back_as_they_can_be_put(server, name):
    given = {"experts": ["a", "b"], "classes": ["x", "y"], "prior": {"a": 1, "b": 3}, "wait": 60}
    given |= {"unanswered": "x", "detectors": ["b"], "caps": {"b": 0.5}, "costs": {"y": 3}}
    shown = send(server.url, "PUT", path(name), given).done
    assert shown | given == shown
    assert send(server.url, "GET", path(name)).done == shown
    assert send(server.url, "PUT", path(f"{name}-copy"), shown).done == shown
    refused = send(server.url, "PATCH", path(name), {"memory": 5, "retire": ["nobody"]})
    assert (refused.code, send(server.url, "GET", path(name)).done) == (400, shown)


def test_calls_from_many_connections_are_counted_with_those_of_grpc(server, pool, post):
    def one_round(number):
        post("predict", {"id": number, "advice": {"a": 1}})
        return post("feedback", {"id": number, "outcome": 1}).done["status"]

    before = scrape(server.url)
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(one_round, range(40))) == {"APPLIED"}
    post("predict", b"{")
    after = scrape(server.url)
    for sample, count in {
        ("calls_total", "Predict", "OK"): 40,
        ("calls_total", "Predict", "INVALID_ARGUMENT"): 1,
        ("events_total", "predicted"): 40,
        ("receipts_total", "APPLIED"): 40,
    }.items():
        assert after[sample] - before.get(sample, 0) == count
    assert pool.stats().resolved == 40


def test_one_rows_text_does_not_turn_the_others_numbers_into_categories(server, name):
    pool = server.client.create_pool(name, arms=["x", "y"], unanswered="ignore")
    rows = [{"features": {"age": age}} for age in (31, "n/a")]
    assert send(server.url, "POST", f"{path(name)}/choose", rows).code == 400
    assert pool.stats().predicted == 0
