"""The OpenAPI description, made from the routes and the types that they read and write."""

from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec

from onlinesvc import limits
from onlinesvc.server.grants import role_for
from onlinesvc.server.jsonapi import shapes
from onlinesvc.server.jsonapi.routes import ROUTES, Route

PATH = "/v1/openapi.json"
_REFERENCE = "#/components/schemas/{name}"
_ABOUT = (
    "Blend experts, or choose among arms, and learn from outcomes as they arrive. An answer means "
    "that the change is committed, and a request with ids may be sent again. A list of rows is a "
    "batch, and gets a list in the same order. In an answer, a number that is not known is null."
)
_REFUSALS = {
    400: "The request is wrong.",
    401: "The token is missing or wrong.",
    403: "The token does not allow it, or a web page sent it.",
    404: "There is no such pool, model or key.",
    409: "The name or id is taken by something else, or the pool's state does not allow it.",
    429: "A queue or the store is full, or a limit is reached.",
    503: "The store is down, or the server is stopping.",
}
_OF_BODIES = {
    408: "The body came too slowly.",
    413: "The body is too large.",
    415: "The content type is not JSON.",
}
_POOL = {
    "name": "pool",
    "in": "path",
    "required": True,
    "schema": {"type": "string", "minLength": 1, "maxLength": limits.NAME},
}


@cache
def description() -> bytes:
    bodies, taken = _schemas([route.body for route in ROUTES if route.body])
    answers, given = _schemas([shapes.Failure, *(route.answer for route in ROUTES)])
    paths: dict[str, Any] = {}
    for route in ROUTES:
        operation = _operation(route, bodies.get(route.body), answers[route.answer])
        paths.setdefault(route.path, {})[route.verb.lower()] = operation
    failure = _json(answers[shapes.Failure])
    return msgspec.json.encode(
        {
            "openapi": "3.1.0",
            "info": {"title": "onlinesvc", "version": version("onlinesvc"), "description": _ABOUT},
            "security": [{"token": []}, {}],
            "paths": paths,
            "components": {
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
                "responses": {
                    str(code): {"description": meaning, **failure}
                    for code, meaning in (_REFUSALS | _OF_BODIES).items()
                },
                "schemas": _with_nulls(given) | taken,
            },
        }
    )


def _schemas(kinds: list[Any]) -> tuple[dict[Any, Any], dict[str, Any]]:
    schemas, components = msgspec.json.schema_components(kinds, ref_template=_REFERENCE)
    return dict(zip(kinds, schemas, strict=True)), components


def _with_nulls(schema: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(schema, list):
        return list(map(_with_nulls, schema))
    if not isinstance(schema, dict):
        return schema
    nullable = {"type": ["number", "null"]} if schema.get("type") == "number" else {}
    return {name: _with_nulls(part) for name, part in schema.items()} | nullable


def _json(schema: Any) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _operation(route: Route, body: Any, answer: Any) -> dict[str, Any]:
    parameters = [_POOL] * ("{pool}" in route.path)
    if route.query:
        [query] = _schemas([route.query])[1].values()
        fields = query["properties"].items()
        parameters += [{"name": name, "in": "query", "schema": its} for name, its in fields]
    codes = sorted(_REFUSALS | (_OF_BODIES if body else {}))
    return {
        "operationId": route.serve.__name__,
        "summary": route.serve.__doc__,
        "description": f"Needs the role {role_for(route.method).name.lower()}"
        + ", or admin if the pool is new" * (route.method == "CreatePool")
        + ".",
        "parameters": parameters,
        **({"requestBody": {"required": True, **_json(body)}} if body else {}),
        "responses": {"200": {"description": "Done.", **_json(answer)}}
        | {str(code): {"$ref": f"#/components/responses/{code}"} for code in codes},
    }
