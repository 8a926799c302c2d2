"""A mastery rule over HTTP. The service keeps nothing between requests."""

import os
import socket
from collections.abc import Callable, Coroutine
from datetime import datetime
from typing import Annotated, Any, NotRequired

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field, ValidationError, with_config
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from typing_extensions import TypedDict

from tutorlens.errors import InputError
from tutorlens.mastery.rule import Decision, Rule, StoredState, as_rule
from tutorlens.stored import tidy_name

LARGEST_REQUEST = 256 * 1024
MOST_ANSWERS = 1000

_CHECKED = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


@with_config(_CHECKED)
class Answer(TypedDict):
    item: str
    correct: Annotated[bool | None, Field(description="Null for a card that was only studied.")]
    response_time: NotRequired[Annotated[float | None, Field(ge=0, description="In seconds.")]]
    options: NotRequired[
        Annotated[int | None, Field(ge=0, le=10_000, description="Choices shown; 0 is open.")]
    ]
    time: NotRequired[
        Annotated[float | datetime | None, Field(description="When shown: seconds since 1970.")]
    ]


class Asking(BaseModel):
    """A topic and the answers so far, or the last state and the new answer."""

    model_config = _CHECKED | ConfigDict(
        json_schema_extra={
            "examples": [{"answers": [{"item": "q1", "correct": True, "response_time": 4.2}]}]
        }
    )

    topic: str | None = Field(None, description="May be left out if the rule has only one.")
    answers: list[Answer] | None = Field(None, max_length=MOST_ANSWERS)
    state: StoredState | None = Field(None, description="From the last reply, to carry on.")
    answer: Answer | None = None
    earlier: StoredState | None = Field(None, description="A returning learner's last state.")


class Reply(TypedDict):
    decision: Decision
    probability: float
    questions: int
    reason: str
    state: StoredState


def _refusal(field: str, message: str, status: int = 422) -> HTTPException:
    return HTTPException(status, [{"loc": ["body", field], "msg": message, "type": "value_error"}])


def _decide(rule: Rule, asking: Asking) -> dict[str, Any]:
    answers = asking.answers if asking.answer is None else [asking.answer]
    if answers is None or (asking.answer is not None and asking.answers is not None):
        raise _refusal("answers", "Give either answers (a list) or one answer.")
    if asking.state is not None and asking.earlier is not None:
        raise _refusal("earlier", "Give state to carry on, or earlier to start again; not both.")
    field = "state" if asking.state else "earlier" if asking.earlier else "topic"
    try:
        if asking.state is None:
            earlier = rule.read_state(asking.earlier) if asking.earlier else None
            state = rule.start(asking.topic, earlier=earlier)
        else:
            state = rule.read_state(asking.state)
            if asking.topic is not None and tidy_name(asking.topic) != state.topic:
                raise _refusal("topic", f"The state is of topic {state.topic!r}.")
        given = [
            (
                one["item"],
                one["correct"],
                one.get("response_time"),
                one.get("options"),
                one.get("time"),
            )
            for one in answers
        ]
        state = rule.step_through(state, given)
    except InputError as error:
        raise _refusal(field, str(error)) from None
    return {
        "decision": state.decision,
        "probability": state.probability,
        "questions": state.questions,
        "reason": state.reason,
        "state": state.to_dict(),
    }


async def _body(request: Request) -> bytes:
    body = b""
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > LARGEST_REQUEST:
                message = f"A request may hold {LARGEST_REQUEST:,} bytes. Send fewer answers."
                raise _refusal("answers", message, 413)
    except ClientDisconnect:
        raise HTTPException(400, "The request ended early.") from None
    return body


class _LimitedRoute(APIRoute):
    """Reads a body of bounded size, and parses and checks it in one pass.

    FastAPI's own handler reads any size, and costs more than the decision does.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        async def handle(request: Request) -> Response:
            try:
                asking = Asking.model_validate_json(await _body(request))
            except ValidationError as error:
                problems = [
                    {"loc": ["body", *one["loc"]], "msg": one["msg"], "type": one["type"]}
                    for one in error.errors()[:10]
                ]
                raise HTTPException(422, problems) from None
            return Response(to_json(self.endpoint(asking)), media_type="application/json")

        return handle


def create_app(rule: Rule | str | os.PathLike[str]) -> FastAPI:
    """The service as an ASGI application, to run or mount as you like."""
    loaded = as_rule(rule)
    app = FastAPI(title="tutorlens mastery", summary="Has this learner answered enough?")

    def decide(asking: Asking) -> dict[str, Any]:
        """Decide after the answers given. Those that follow a decision are not used."""
        return _decide(loaded, asking)

    app.router.add_api_route(
        "/decide",
        decide,
        methods=["POST"],
        response_model=Reply,
        responses={413: {"description": f"The body is over {LARGEST_REQUEST:,} bytes."}},
        route_class_override=_LimitedRoute,
    )

    @app.get("/health")
    async def health() -> dict[str, str | int]:
        """The service is up, with a rule of this kind."""
        return {"status": "ok", "kind": loaded.kind, "format_version": loaded.format_version}

    return app


def serve(
    rule: Rule | str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    on_listening: Callable[[str], None] = print,
) -> None:
    """Answer requests until interrupted. `on_listening` is told the service's address."""
    app = create_app(rule)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror or error}. "
            "Give another --port or --host."
        ) from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        name = f"[{host}]" if family == socket.AF_INET6 else host
        on_listening(f"http://{name}:{listener.getsockname()[1]}")
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run(sockets=[listener])
