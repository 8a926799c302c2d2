"""What people call our columns, written as `cells.key` gives them.

Each column has ranks of spellings, from the surest down. Only the first rank that a header has
counts, and two different words within it make the reader ask.
"""

import re


def _ranks(*ranks: str) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(rank.split()) for rank in ranks)


LABELS = {
    "learner": _ranks("learner user student pupil participant anonstudent candidate examinee uid"),
    "item": _ranks("item question problem", "exercise fact card task qid", "content"),
    "topic": _ranks("topic skill kc knowledgecomponent", "context lesson deck"),
    "concept": _ranks("concept"),
    "arm": _ranks("arm experimentarm", "abgroup experimentgroup"),
    "direction": _ranks("direction"),
}
"""These may end in any of `ENDINGS`. Where a header has one word twice, the earlier ending wins."""
ENDINGS = ("id", "uuid", "key", "code", "", "number", "no", "name")

ANSWER_STAMPS = (
    "answeredat submittedat submissiontime endtime completedat finishedat dateanswered answerdate "
    "answeredon attemptedat respondedat"
)
OTHERS = {
    "correct": _ranks(
        "iscorrect wascorrect correctness answeredcorrectly answercorrect isright success "
        "correct01 correct10 correctyn",
        "outcome result score right accuracy",
    ),
    "time": _ranks(
        "timestamp datetime ts starttime startedat shownat askedat presentedat eventtime "
        "eventtimestamp",
        f"createdat {ANSWER_STAMPS}",
        "date",
    ),
    "response_time": _ranks(
        "responsetime rt reactiontime latency responselatency responseduration responsems",
        "duration elapsed elapsedtime timetaken timespent timeontask",
    ),
    "options": _ranks("noptions numoptions optioncount numberofoptions numchoices numberofchoices"),
    "answer": _ranks("givenanswer answergiven useranswer studentanswer givenresponse answertext"),
    "role": _ranks(),
    "probe": _ranks("isprobe"),
    "propensity": _ranks("pscore propensityscore actionprobability"),
    "order": _ranks("orderid answerorder sequencenumber"),
    "learner_rating": _ranks(
        "skillrating learnerelo userelo studentelo userrating studentrating learnerability",
        "ability theta",
    ),
    "item_rating": _ranks("itemdifficulty itemelo questiondifficulty questionelo", "difficulty"),
}

TIE_BREAKERS = _ranks("answerid eventid logid rowid id sequence seq trial position step")[0]
"""Too vague to order a log by, but good for answers with the same time."""
POSITIONS = ("number", "no")
"""With these endings, an item's column may hold its place in a session."""
NAMES = ("name", "title", "label", "")
"""With these, a column holds the names of another's ids."""
SUBJECT = "subj(ect)?(id|code|number|num|nr|no)?"
SESSION = "(session|sitting|block)(id|index|number|num|nr|no)?"
LIKE_A_CLOCK = "time|date|epoch|unix|utc|clock|edat$|^ts$"
GUESSES = {
    "learner": ("subjectid", "subject", "subj", "personid", "person", "id", "name", "email"),
    "item": ("stimulus", "word", "prompt", "step", "q"),
    "correct": ("y", "response", "resp", "acc", "grade", "points", "rating", "ease", "label", "ok"),
}
"""Offered in a message, and never taken without being asked."""
PHASES = _ranks(
    "phase stage mode tutormode trialtype sessiontype activity activitytype type section"
)[0]
"""Columns that may tell practice from tests."""
LIKE_A_TIME = r"(?i:(\b|_)(date|time|timestamp|at)(\b|_))|[a-z](Date|Time|At$)"
"""A column with such a name is pointed out where the log seems to lack times."""
UNITS = {
    "ms": ("inmilliseconds", "milliseconds", "millis", "inms", "msec", "ms"),
    "s": ("inseconds", "seconds", "secs", "sec", "s"),
}

# For wide tables. The first three are matched with a heading's words and numbers, spaced.
QUESTION = r"(q|i|it|item|question|problem|task|ex|exercise)( \d+)+( [a-h])?"
TOOK = r"\b(rt|time|latency|duration|secs?|seconds|ms)\b"
NO_ITEM = (
    rf"{TOOK}|\b(id|(sub)?total|sum|percent|pct|pass|passed|fail|failed|flag|flagged|hints?|gender|"
    r"sex|male|female|treat|treated|treatment|consent|attempts?|ell|iep|frl|sped)\b|^(is|has) |"
    r"^(score|grade|result|correct|group|arm|condition|control|form|version|booklet|class|school|"
    r"cohort|wave|year|age|weight|complete|completed|finished|absent|present|late|retake|column)"
    r"( \d+)?$"
)
PERSON = (
    f"(person|respondent|subject|subj|case|testtaker|login|roll|sis)?({'|'.join(ENDINGS)})|"
    "pid|sid|fullname|email(address)?"
)
SUMMARY_ROW = (
    r"^((overall|group|class|item|grand) )?(average|avg|mean|median|totals?|sum|sd|std ?dev)\W*$|"
    r"^((%|percent|proportion|n|number) correct|p.?value|difficulty|facility|points possible|"
    r"max(imum)? (points|score|marks?))\W*$"
)
KEY_ROW = r"^(answer )?key\W*$|^(correct|right) answers?\W*$"

_CLASSES = "class|classroom|school|teacher|instructor|section|cohort|district|site|campus|cluster"


def names_a_class(column: str) -> bool:
    """Whether a column may hold the groups that an experiment assigned whole."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).casefold()
    return bool(re.search(rf"(?<![a-z])({_CLASSES})({'|'.join(ENDINGS)})(?![a-z])", words))
