import socket
import subprocess
import sys

import httpx
import pytest
from fastapi.testclient import TestClient

from tutorlens import InputError
from tutorlens.service import LARGEST_REQUEST, create_app, serve

ANSWER = {"item": "1", "correct": True, "response_time": 5}


@pytest.fixture(scope="module")
def client(fitted):
    with TestClient(create_app(fitted.rule)) as client:
        yield client


def test_one_answer_at_a_time_equals_all_at_once(client):
    answers = [ANSWER | {"item": item} for item in range(3)]
    reply = client.post("/decide", json={"topic": "words", "answers": []}).json()
    for answer in answers:
        reply = client.post("/decide", json={"state": reply["state"], "answer": answer}).json()
    assert reply == client.post("/decide", json={"topic": "words", "answers": answers}).json()
    again = client.post("/decide", json={"earlier": reply["state"], "answer": ANSWER}).json()
    assert (reply["questions"], again["questions"]) == (3, 1)


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"topic": "sums"}, "answers"),
        ({"answers": []}, "topic"),
        ({"topic": "sums", "answers": [{"item": "1"}]}, "correct"),
        ({"topic": "sums", "answers": [ANSWER | {"correct": 0.5}]}, "correct"),
        ({"topic": "sums", "answers": [ANSWER | {"response_time": -1}]}, "response_time"),
        ({"topic": "sums", "answers": [ANSWER | {"seconds": 1}]}, "seconds"),
        ({"topic": "sums", "answers": [ANSWER] * 1001}, "answers"),
        ({"topic": "sums", "answers": [], "answer": ANSWER}, "answers"),
        ({"state": {"topic": "sums"}, "answer": ANSWER}, "state"),
    ],
)
def test_a_bad_request_names_its_field(client, body, field):
    reply = client.post("/decide", json=body)
    assert reply.status_code == 422 and field in reply.json()["detail"][0]["loc"]


@pytest.mark.parametrize(
    "change",
    [
        {"evidence": []},
        {"evidence": [1, 0, 0, 0]},
        {"questions": 40},
        {"topic": "x"},
        {"evidence": [0, 0, 39, *[0] * 9]},
        {"kind": "y"},
    ],
)
def test_an_altered_state_is_refused(client, fitted, change):
    state = fitted.rule.start("sums").to_dict() | change
    reply = client.post("/decide", json={"state": state, "answer": ANSWER})
    assert reply.status_code == 422 and "state" in reply.json()["detail"][0]["loc"]


def test_bodies_that_are_not_requests(client):
    for content in (b"", b"\xff{", b"[" * 5000, b'{"answer":{"item":1,"correct":NaN}}'):
        assert client.post("/decide", content=content).status_code == 422
    unannounced = iter([b" " * LARGEST_REQUEST, b"{}"])
    assert client.post("/decide", content=unannounced).status_code == 413


def test_the_api_describes_itself(client):
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    assert {"topic", "answers", "state", "answer"} < set(schemas["Asking"]["properties"])
    assert {"decision", "probability", "questions", "state"} < set(schemas["Reply"]["properties"])
    assert client.get("/docs").status_code == 200


def test_the_command_serves_on_localhost(fitted, tmp_path):
    fitted.save(tmp_path / "rule.json")
    command = [sys.executable, "-m", "tutorlens", "serve", tmp_path / "rule.json", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stderr.readline().split()[2]
            assert url.startswith("http://127.0.0.1:")
            health = httpx.get(f"{url}/health", timeout=30, trust_env=False)
            assert health.json()["status"] == "ok"
        finally:
            server.terminate()


def test_a_port_in_use_is_named(fitted):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="`port`"):
        serve(fitted.rule, port=taken.getsockname()[1])
