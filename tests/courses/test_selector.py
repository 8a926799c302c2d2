import json
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

import tutorlens
from tutorlens import InputError
from tutorlens.service import create_app

STORED = Path(__file__).parent / "stored"
RULE = Path(__file__).parents[1] / "mastery/stored/default-format-1.json"
NOW = 1_700_000_000
PAST = [
    {"item": f"t1-q{1 + at * at % 7:02}", "correct": at % 3 > 0, "time": NOW - 300 + 10 * at}
    for at in range(20)
]


@pytest.mark.parametrize("allowed", [None, ["t1-q01", "t1-q02", "new", "t1-q01", 7.0]])
def test_propensities_are_the_frequencies(policy, allowed):
    state, draws = policy.start(answers=PAST), 6000
    choices = [policy.choose(state, time=NOW, allowed=allowed, seed=at) for at in range(draws)]
    said = {choice.item: choice.propensity for choice in choices}
    assert set(said) == set(policy.topics["topic1"].items if not allowed else [*allowed[:3], "7"])
    assert sum(said.values()) == pytest.approx(1)
    for item, count in Counter(choice.item for choice in choices).items():
        assert abs(count - draws * said[item]) < 4.5 * (draws * said[item]) ** 0.5 + 1
    assert sum(choice.probe for choice in choices) == pytest.approx(0.1 * draws, rel=0.15)


def test_a_state_through_json_chooses_the_same(policy):
    state = policy.start()
    for at in range(150):
        time = NOW + 12 * at + 90_000 * (at // 40)
        choice = policy.choose(state, time=time, seed=1)
        when = datetime.fromtimestamp(time, UTC)
        assert choice == policy.choose(policy.read_state(state.to_json()), time=when, seed=1)
        state = policy.step(state, "new" if at == 9 else choice.item, at % 3 > 0, 3.0, time=time)


def test_a_state_grows_with_items_and_not_with_answers(policy):
    sizes = [len(policy.start(answers=PAST * times).to_json()) for times in (3, 60)]
    assert sizes[1] < 1.2 * sizes[0]


def test_draws_are_fresh_without_a_seed(policy):
    assert len({policy.choose(policy.start()).item for _ in range(400)}) > 5


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda policy, state: policy.start("other"), "topic"),
        (lambda policy, state: policy.start(answers=[("t1-q01", True)]), "answers"),
        (lambda policy, state: policy.choose(state, allowed=[]), "allowed"),
        (lambda policy, state: policy.choose(state, allowed="t1-q01"), "allowed"),
        (lambda policy, state: policy.choose(state, time=1.7e12), "milliseconds"),
        (lambda policy, state: policy.choose(state.to_dict()), "read_state"),
        (lambda policy, state: policy.step(state, "t1-q01", None, role="practice"), "correct"),
        (lambda policy, state: policy.step(state, "t1-q01", True, role="quiz"), "role"),
        (lambda policy, state: policy.read_state(state.to_dict() | {"model": 1}), "another fit"),
    ],
)
def test_a_bad_call_names_its_cause(policy, call, named):
    with pytest.raises(InputError, match=named):
        call(policy, policy.start())


def test_a_stored_policy_chooses_as_it_did():
    policy = tutorlens.load_policy(STORED / "schedule-format-1.json")
    kept = json.loads((STORED / "schedule-format-1-choices.json").read_text())
    state = policy.read_state(kept["state"])
    for at, (item, role, propensity, probe, success) in enumerate(kept["choices"]):
        choice = policy.choose(state, time=NOW + 600 * at**2, seed=1)
        assert choice == (item, role, pytest.approx(propensity), probe, pytest.approx(success))
        state = policy.step(state, item, at % 3 > 0, 3.0, time=NOW + 600 * at**2, role=role)


def test_a_damaged_policy_is_refused(tmp_path):
    document = json.loads((STORED / "schedule-format-1.json").read_text())
    document["table"].popitem()
    (tmp_path / "policy.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="damaged: table"):
        tutorlens.load_policy(tmp_path / "policy.json")


def test_choosing_loads_no_array_library():
    code = (
        "import sys, tutorlens; p = tutorlens.load_policy(sys.argv[1]); s = p.start();"
        "p.step(s, p.choose(s).item, True); assert not {'numpy', 'polars'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, STORED / "schedule-format-1.json"], check=True)


@pytest.fixture(scope="module")
def client(policy):
    return TestClient(create_app(policy))


def test_the_service_chooses_as_python_does(client, policy):
    asked = {"time": NOW, "seed": 3, "allowed": ["t1-q01", "t1-q02", "new"]}
    reply = client.post("/choose", json={}).json()
    for answer in PAST:
        reply = client.post("/choose", json={"state": reply["state"], "answer": answer} | asked)
        reply = reply.json()
    assert reply == client.post("/choose", json={"answers": PAST} | asked).json()
    state = policy.start(answers=PAST)
    assert reply == policy.choose(state, **asked)._asdict() | {"state": state.to_dict()}


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"topic": "other"}, "topic"),
        ({"allowed": []}, "allowed"),
        ({"time": 1.7e12}, "time"),
        ({"answer": {"item": "a"}}, "correct"),
        ({"answer": PAST[0] | {"time": -1}}, "answer"),
        ({"answer": PAST[0], "answers": []}, "answers"),
        ({"state": {"topic": "topic1", "model": 1, "records": []}}, "state"),
        ({"state": {"topic": "topic1"}}, "state"),
    ],
)
def test_a_bad_request_names_its_field(client, body, field):
    reply = client.post("/choose", json=body)
    assert reply.status_code == 422 and field in reply.json()["detail"][0]["loc"]


def test_a_rule_and_a_policy_are_served_together():
    file = STORED / "schedule-format-1.json"
    client = TestClient(create_app(file, RULE))
    health = client.get("/health").json()
    assert health["policy"]["sha256"] == sha256(file.read_bytes()).hexdigest()
    assert (health["kind"], health["rule"]["file"]) == ("default", RULE.name)
    assert {"/choose", "/decide"} < set(client.get("/openapi.json").json()["paths"])
    with pytest.raises(InputError, match="more than one policy"):
        create_app(file, file)
