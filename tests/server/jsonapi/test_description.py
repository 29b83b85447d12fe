"""The server is held to its own OpenAPI description, by Schemathesis."""

from typing import get_args

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode, checks

from onlinesvc.api.declared import Declared
from onlinesvc.server.jsonapi import shapes
from onlinesvc.server.jsonapi.routes import ROUTES
from onlinesvc.v1 import service_pb2 as pb
from tests.server.jsonapi.calling import path, send

EXAMPLES = 12  # for each route, of valid and of invalid requests
CHECKS = [
    checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
# Each kind of pool, with an event and its outcome.
KINDS = {
    "numbers": ({"intervals": [0.9]}, {"advice": {"a": 1}}, 1),
    "quantiles": ({"quantiles": [0.1, 0.9]}, {"advice": {"a": [1, 2]}}, 1),
    "classes": ({"classes": ["x", "y"], "confidence": 0.9}, {"advice": {"a": 0.5}}, "x"),
    "arms": ({"experts": [], "arms": ["x", "y"], "unanswered": "ignore"}, {}, 1),
}


@pytest.fixture(scope="module")
def schema(server):
    return schemathesis.openapi.from_url(f"{server.url}/v1/openapi.json")


def ensure(server, kind):
    settings = {"experts": ["a", "b"]} | KINDS[kind][0]
    if send(server.url, "PUT", path(kind), settings).code == 409:
        send(server.url, "DELETE", path(kind))
        send(server.url, "PUT", path(kind), settings)


def test_the_description_is_valid_and_has_every_route(schema):
    schema.validate()
    described = {
        (verb.upper(), at) for at, its in schema.raw_schema["paths"].items() for verb in its
    }
    assert described == {(route.verb, route.path) for route in ROUTES}


@pytest.mark.parametrize("kind", KINDS)
def test_the_answers_of_each_kind_of_pool_are_as_described(server, schema, kind):
    ensure(server, kind)
    _, event, outcome = KINDS[kind]
    serve = "/choose" if kind == "arms" else "/predict"
    for verb, route, body in [
        ("GET", "/stats", None),
        ("POST", serve, {"id": "e", **event}),
        ("POST", serve, [event]),
        ("POST", "/feedback", {"id": "e", "outcome": outcome}),
        ("POST", "/actuals", [{"at": 1, "outcome": None}]),
        ("GET", "/stats", None),
        ("POST", "/revise-span", {"since": 0, "outcome": outcome}),
        ("POST", "/retract", {"id": "e"}),
        ("POST", "/retract-span", {"since": 0}),
        ("POST", "/settle", None),
        ("PATCH", "", {"wait": 5}),
        ("GET", "", None),
        ("DELETE", "", None),
    ]:
        operation = schema["/v1/pools/{pool}" + route][verb]
        sent = {} if body is None else {"body": body, "media_type": "application/json"}
        case = operation.Case(path_parameters={"pool": kind}, **sent)
        assert case.call_and_validate(checks=CHECKS).status_code == 200


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.serve.__name__)
def test_no_request_is_a_server_error_or_gets_an_answer_that_is_not_described(
    server, schema, route
):
    operation = schema[route.path][route.verb]
    modes = GenerationMode if route.body else [GenerationMode.POSITIVE]

    @settings(
        max_examples=EXAMPLES * len(modes),
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    @given(
        st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes]),
        st.sampled_from([*KINDS, None]),
    )
    def check(case, kind):
        if kind and case.path_parameters:
            ensure(server, kind)
            case.path_parameters["pool"] = kind
        case.call_and_validate(checks=CHECKS)

    check()


def test_every_setting_and_receipt_of_the_proto_is_in_the_description():
    def fields(message):
        return {field.name for field in message.DESCRIPTOR.fields}

    silence = {field.name for field in pb.Pool.DESCRIPTOR.oneofs_by_name["unanswered"].fields}
    assert fields(pb.Pool) - {"name"} - silence <= set(Declared.__struct_fields__)
    assert fields(pb.UpdatePoolRequest) - {"pool"} == set(shapes.Change.__struct_fields__)
    assert list(get_args(shapes.Status)) == pb.Status.keys()[1:]


# Schemathesis rarely guesses an expert's name, so these reach further into the engine.
NUMBER = st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([0, 1, 0.5, 10**30])
WORD = st.sampled_from(["x", "y", "0.1", "0.9", "", "nan", "\0", "2027-03-01T00:00Z"])
SCALAR = st.none() | NUMBER | WORD
VALUE = (
    SCALAR | st.lists(st.none() | NUMBER, max_size=3) | st.dictionaries(WORD, st.none() | NUMBER)
)
EVENT = {
    "id": SCALAR,
    "key": SCALAR,
    "advice": st.dictionaries(st.sampled_from(["a", "b", "a:x", "a:0.1"]), VALUE),
    "features": st.dictionaries(WORD, VALUE | st.booleans() | st.just({"base64": "AA=="})),
}
OUTCOME = {"happened": SCALAR, "revise": st.booleans() | WORD}
ROWS = {
    "predict": st.fixed_dictionaries({}, optional=EVENT | {"at": SCALAR, "horizon": NUMBER}),
    "choose": st.fixed_dictionaries(
        {}, optional=EVENT | {"eligible": st.lists(WORD | NUMBER), "current": SCALAR}
    ),
    "feedback": st.fixed_dictionaries({"id": SCALAR, "outcome": SCALAR}, optional=OUTCOME),
    "actuals": st.fixed_dictionaries({"at": SCALAR, "outcome": SCALAR}, optional=OUTCOME),
}


@settings(max_examples=200)
@given(st.sampled_from(list(KINDS)), st.sampled_from(list(ROWS)), st.data())
def test_no_values_under_known_names_are_a_server_error(server, kind, route, data):
    ensure(server, kind)
    body = data.draw(ROWS[route] | st.lists(ROWS[route], min_size=1, max_size=3))
    assert send(server.url, "POST", path(kind, route), body).code < 500
