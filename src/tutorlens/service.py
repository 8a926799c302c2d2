"""A mastery rule, a policy, or both over HTTP. The service keeps nothing between requests."""

import os
import socket
from collections.abc import Callable, Coroutine
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field, ValidationError, with_config
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from typing_extensions import TypedDict

from tutorlens.errors import InputError
from tutorlens.files import open_input
from tutorlens.mastery.rule import Decision, Rule, StoredState, as_rule
from tutorlens.policies.selector import POLICY_FILES, Selector, StoredPolicyState, as_selector
from tutorlens.stored import read_document, tidy_name

LARGEST_REQUEST = 256 * 1024
LARGEST_CHOOSING = 4 * 1024 * 1024
"""A policy's state takes up to 450 bytes for each item met."""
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


@with_config(_CHECKED)
class Shown(Answer):
    role: NotRequired[Literal["practice", "study", "test"] | None]


class Choosing(BaseModel):
    """A topic and any past answers, or the last state and the new answer."""

    model_config = _CHECKED | ConfigDict(
        json_schema_extra={"examples": [{"answers": [], "time": 1_700_000_000}]}
    )

    topic: str | None = Field(None, description="May be left out if the policy has only one.")
    answers: list[Shown] | None = Field(None, max_length=10 * MOST_ANSWERS)
    state: StoredPolicyState | None = Field(None, description="From the last reply, to carry on.")
    answer: Shown | None = None
    earlier: StoredPolicyState | None = Field(None, description="Their state in another topic.")
    time: float | datetime | None = Field(None, description="Now: seconds since 1970.")
    allowed: list[str] | None = Field(None, description="Choose only among these items.")
    seed: int | None = None


class Chosen(TypedDict):
    item: str
    role: Literal["practice", "study"]
    propensity: float
    probe: bool
    success: float
    state: StoredPolicyState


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


def _choose(policy: Selector, asking: Choosing) -> dict[str, Any]:
    if asking.answer is not None and asking.answers is not None:
        raise _refusal("answers", "Give answers (a list) or one answer; not both.")
    if asking.state is not None and asking.earlier is not None:
        raise _refusal("earlier", "Give state to carry on, or earlier to start a topic; not both.")
    field = "state" if asking.state else "earlier" if asking.earlier else "topic"
    try:
        given = asking.state or asking.earlier
        state = policy.read_state(given) if given else None
        if state is None or asking.state is None:
            state = policy.start(asking.topic, earlier=state)
        elif asking.topic is not None and tidy_name(asking.topic) != state.topic:
            raise _refusal("topic", f"The state is of topic {state.topic!r}.")
        field = "answer" if asking.answer else "answers"
        answers = [asking.answer] if asking.answer else asking.answers or []
        state = policy.step_through(state, answers)
        field = "allowed" if asking.allowed == [] else "time"
        choice = policy.choose(state, time=asking.time, allowed=asking.allowed, seed=asking.seed)
    except InputError as error:
        raise _refusal(field, str(error)) from None
    return choice._asdict() | {"state": state.to_dict()}


async def _body(request: Request, largest: int) -> bytes:
    body = b""
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > largest:
                message = f"A request may hold {largest:,} bytes. Send fewer answers."
                raise _refusal("answers", message, 413)
    except ClientDisconnect:
        raise HTTPException(400, "The request ended early.") from None
    return body


class _LimitedRoute(APIRoute):
    """Reads a body of bounded size, and parses and checks it in one pass.

    FastAPI's own handler reads any size, and costs more than the decision does.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        asked = self.endpoint.__annotations__["asking"]
        largest = LARGEST_CHOOSING if asked is Choosing else LARGEST_REQUEST

        async def handle(request: Request) -> Response:
            try:
                asking = asked.model_validate_json(await _body(request, largest))
            except ValidationError as error:
                problems = [
                    {"loc": ["body", *one["loc"]], "msg": one["msg"], "type": one["type"]}
                    for one in error.errors()[:10]
                ]
                raise HTTPException(422, problems) from None
            return Response(to_json(self.endpoint(asking)), media_type="application/json")

        return handle


Served = Rule | Selector | str | os.PathLike[str]


def _loaded(files: tuple[Served, ...]) -> dict[str, tuple[Any, dict[str, Any]]]:
    """The rule and the policy, each with what identifies it."""
    found: dict[str, tuple[Any, dict[str, Any]]] = {}
    for given in files:
        named: dict[str, Any] = {"file": None, "sha256": None}
        if isinstance(given, str | os.PathLike):
            remake = "Give a file from `tutorlens mastery fit` or `tutorlens recommend`."
            kind = read_document(given, "rule or policy", remake).get("kind")
            is_policy = any(kind == known for known, _ in POLICY_FILES.classes)
            with open_input(given, "rule or policy") as file:
                named = {"file": Path(given).name, "sha256": sha256(file.read()).hexdigest()}
        else:
            is_policy = isinstance(getattr(given, "policy", given), Selector)
        one = as_selector(given) if is_policy else as_rule(given)
        if one.noun in found:
            raise InputError(f"There is more than one {one.noun} to serve. Give one of each kind.")
        found[one.noun] = one, named | {"kind": one.kind, "format_version": one.format_version}
    if not found:
        raise InputError("There is nothing to serve. Give a rule, a policy, or both.")
    return found


def create_app(*files: Served) -> FastAPI:
    """The service as an ASGI application, to run or mount as you like."""
    loaded = _loaded(files)
    app = FastAPI(title="tutorlens", summary="What comes next, and has this learner done enough?")

    def decide(asking: Asking) -> dict[str, Any]:
        """Decide after the answers given. Those that follow a decision are not used."""
        return _decide(loaded["rule"][0], asking)

    def choose(asking: Choosing) -> dict[str, Any]:
        """Choose the next item after the answers given. Log its propensity and probe."""
        return _choose(loaded["policy"][0], asking)

    for noun, endpoint, reply, largest in (
        ("rule", decide, Reply, LARGEST_REQUEST),
        ("policy", choose, Chosen, LARGEST_CHOOSING),
    ):
        if noun in loaded:
            app.router.add_api_route(
                f"/{endpoint.__name__}",
                endpoint,
                methods=["POST"],
                response_model=reply,
                responses={413: {"description": f"The body is over {largest:,} bytes."}},
                route_class_override=_LimitedRoute,
            )

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """The service is up, with these files. `kind` is the rule's, or else the policy's."""
        first = (loaded.get("rule") or loaded["policy"])[0]
        status = {"status": "ok", "kind": first.kind, "format_version": first.format_version}
        return status | {noun: named for noun, (_, named) in loaded.items()}

    return app


def serve(
    *files: Served,
    host: str = "127.0.0.1",
    port: int = 8000,
    on_listening: Callable[[str], None] = print,
) -> None:
    """Answer requests until interrupted. `on_listening` is told the service's address."""
    app = create_app(*files)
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
