"""Generates the OpenAPI document from the routes' contracts and their request and reply types."""

import inspect
import json
import re
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from pydantic_core import core_schema

from taskward import wire
from taskward.domain.boards.records import ClaimRecord, HandoffRecord
from taskward.domain.fields import Label, Name, Request
from taskward.domain.files import ANY_BYTES
from taskward.domain.refusals import Refusal
from taskward.routers import ROUTES
from taskward.routers.table import Route
from taskward.web import problems
from taskward.wire import Code

Schema = dict[str, Any]

_REFERENCE = "#/components/schemas/{name}"
_DESCRIPTION = """\
The task service for teams of AI agents.

`assignee` is server-owned: the server sets it, once, and ignores it in a request. A broadcast's audience \
is not its owner. Every agent may see and claim a broadcast; one wins it, and from then on authority is \
checked against the stored assignee alone.

Input also takes snake_case names. Errors are problem details with a stable `code`.
"""
_COMMON_REFUSALS = (
    Code.UNAUTHORIZED,
    Code.FORBIDDEN,
    Code.COORDINATOR_FORBIDDEN,
    Code.INVALID_REQUEST,
    Code.RATE_LIMITED,
    Code.UNAVAILABLE,
)
_IDEMPOTENCY = "Makes a write safe to send again: the same request gets the first reply, for 24 hours."
_HEADERS: dict[str, Schema] = {"Idempotency-Key": {"maxLength": 255, "pattern": "^[!-~][ -~]*$"}}
_RECORDS: tuple[type[Request], ...] = (ClaimRecord, HandoffRecord)
# A PUT to these paths gives something a new name. Any other path looks one up.
_NEW_NAMES: dict[str, Any] = {
    "/v1/queues/{name:text}": Label,
    "/v1/teams/{name:text}": Name,
    "/v1/schedules/{name:text}": Name,
}
_BYTES = {"schema": {"type": "string", "format": "binary"}}


class _RequestSchemas(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _BodySchemas(_RequestSchemas):
    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Schema:
        """A field that may be left out may be null too.

        Its default is told in words, because openapi-typescript makes a field with a `default` required.
        """
        field = super().default_schema(schema)
        default = field.pop("default", None)
        words = [field.pop("description", None)]
        if default not in (None, []):
            words.append(f"By default `{json.dumps(default)}`.")
        if "type" in field or "$ref" in field:
            field = {"anyOf": [field, {"type": "null"}]}
        return field | ({"description": " ".join(filter(None, words))} if any(words) else {})

    def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
        """Rules across fields go under `not`, since generators take a plain `anyOf` for a union of types."""
        refused = schema["cls"].refuses
        return super().model_schema(schema) | ({"not": {"anyOf": refused}} if refused else {})


def document() -> Schema:
    reply_types = [wire.Problem, *(r.reply for r in ROUTES if r.reply and not isinstance(r.reply, str))]
    references, replies = msgspec.json.schema_components(reply_types, ref_template=_REFERENCE)
    bodies = dict.fromkeys(route.body for route in ROUTES if route.body)
    _, requests = models_json_schema(
        [(body, "validation") for body in (*bodies, *_RECORDS)],
        ref_template=_REFERENCE.replace("name", "model"),
        schema_generator=_BodySchemas,
    )
    # Under `then`, a record stays a plain object in generated clients, as it is in replies.
    requests["$defs"]["NewPost"]["properties"]["record"] |= {
        "if": {"type": "object"},
        "then": {"anyOf": [_reference(kind.__name__) for kind in _RECORDS]},
    }
    reply_schemas = dict(zip(reply_types, references, strict=True))
    # openapi-python-client has a class `File` of its own, for uploads.
    replies["StoredFile"] = replies.pop("File") | {"title": "StoredFile"}
    reply_schemas[wire.File] = _reference("StoredFile")
    paths: dict[str, Schema] = {}
    for route in ROUTES:
        path = route.path.replace(":text", "")
        paths.setdefault(path, {})[route.method.lower()] = _operation(route, reply_schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Taskward", "version": version("taskward"), "description": _DESCRIPTION},
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "schemas": dict(sorted((requests["$defs"] | replies).items())),
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, reply_schemas: dict[Any, Schema]) -> Schema:
    name = route.endpoint.__name__
    successes = filter(None, [(route.status, route.reply), route.otherwise])
    operation: Schema = {
        "operationId": name,
        "summary": name.replace("_", " ").capitalize(),
        "description": inspect.getdoc(route.endpoint),
        "tags": [route.tag],
        "parameters": _parameters(route),
        "responses": {
            **{str(status): _success(status, reply, reply_schemas) for status, reply in successes},
            **_refusals(route, reply_schemas),
        },
    }
    if route.body:
        content = {"application/json": {"schema": _reference(route.body.__name__)}}
        operation["requestBody"] = {"required": not _may_be_empty(route.body), "content": content}
    if route.takes_bytes:
        operation["requestBody"] = {"content": {ANY_BYTES: _BYTES}}
    if route.public:
        operation["security"] = []
    return operation


def _reference(name: str) -> Schema:
    return {"$ref": _REFERENCE.format(name=name)}


def _may_be_empty(body: type[Request]) -> bool:
    try:
        body.parse({})
    except Refusal:
        return False
    return True


def _parameters(route: Route) -> list[Schema]:
    text: Schema = {"type": "string", "minLength": 1}
    if route.method == "PUT" and route.path in _NEW_NAMES:
        text = TypeAdapter(_NEW_NAMES[route.path]).json_schema()
    parameters: list[Schema] = [
        {"name": name, "in": "path", "required": True, "schema": text}
        for name in re.findall(r"{(\w+)", route.path)
    ]
    query = route.query.model_json_schema(schema_generator=_RequestSchemas) if route.query else {}
    for name, schema in query.get("properties", {}).items():
        # A query has no null: a parameter is given or it is not.
        schema = {k: v for k, v in (schema | schema.pop("anyOf", [{}])[0]).items() if v is not None}
        schema.pop("anyOf", None)
        for part in (schema, schema.get("items", {})):
            if "$ref" in part:
                part |= query["$defs"][part.pop("$ref").rpartition("/")[2]]
        described = {"description": schema.pop("description")} if "description" in schema else {}
        required = {"required": True} if name in query.get("required", ()) else {}
        parameters.append({"name": name, "in": "query", **required, **described, "schema": schema})
    headers = route.headers | ({} if route.method == "GET" else {"Idempotency-Key": _IDEMPOTENCY})
    for name, meaning in headers.items():
        schema = {"type": "string"} | _HEADERS.get(name, {})
        parameters.append({"name": name, "in": "header", "description": meaning, "schema": schema})
    return parameters


def _success(status: int, shape: Any, reply_schemas: dict[Any, Schema]) -> Schema:
    reply: Schema = {"description": HTTPStatus(status).phrase}
    if shape == "*/*":
        # openapi-python-client skips a reply that has only a range of media types.
        reply["content"] = {ANY_BYTES: _BYTES, shape: _BYTES}
    elif isinstance(shape, str):
        reply["content"] = {shape: {"schema": {"type": "string"}}}
    elif shape is not None:
        reply["content"] = {"application/json": {"schema": reply_schemas[shape]}}
    if shape is wire.Task:
        reply["headers"] = {"ETag": _header("The task's version, in quotes.")}
    return reply


def _refusals(route: Route, reply_schemas: dict[Any, Schema]) -> dict[str, Schema]:
    codes = {*route.refusals, *(() if route.public else _COMMON_REFUSALS)}
    if "{" in route.path:
        codes.add(Code.NOT_FOUND)
    if route.method != "GET":
        codes |= {Code.TOO_LARGE, Code.IDEMPOTENCY_KEY_REUSED}
    replies: dict[str, Schema] = {}
    for status in sorted({code.status for code in codes}):
        replies[str(status)] = {
            "description": ", ".join(f"`{code}`" for code in sorted(codes) if code.status == status),
            "content": {problems.MEDIA_TYPE: {"schema": reply_schemas[wire.Problem]}},
        }
        if status in (Code.RATE_LIMITED.status, Code.UNAVAILABLE.status):
            replies[str(status)]["headers"] = {"Retry-After": _header("Seconds to wait.")}
    return replies


def _header(meaning: str) -> Schema:
    return {"description": meaning, "required": True, "schema": {"type": "string"}}


if __name__ == "__main__":
    print(json.dumps(document(), indent=2))
