"""Known exports. Each is one TOML file in this folder, whose keys are the fields of `Layout`.

Under `[columns]`, each of our columns says where it comes from:

- `"name"`: that column, whatever its case, spaces and punctuation. `"@file"` is the file's name.
- `[a, b]`: the first of these that has a value in the row.
- `{join = [a, b]}`: both together make the name.
- `{same = [given, expected]}`: right when they are equal. An empty answer is wrong.
- `{share = [points, most]}`: one divided by the other.
- `{given = [a, b]}`: `b`, in the rows where `a` has a value.
- `{pattern = "...", avoid = "..."}`: a column whose name matches, by regular expressions.

Besides our columns there are `topic_name`, `parent`, and `answer_id`, which with the learner and
the item tells the rows of one answer from those of another.

A layout with many answers in a row is reshaped first, which makes further columns: `(row)` numbers
the rows, and a wide table gains `(heading)`, `(cell)`, `(answer)`, `(took)` and `(position)`.
"""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any


@dataclass(frozen=True)
class Layout:
    name: str
    title: str
    recognise: Sequence[str] = ()
    """A header with all of these is this layout. `a|b` means either."""
    columns: Mapping[str, Any] = field(default_factory=dict)
    wide: Mapping[str, Any] = field(default_factory=dict)
    """A column is an item. A `heading` pattern gives its `name` and `most` points, and may be
    `enough` to recognise the layout; if `marks_follow`, the next column is headed by the most.
    Without a pattern the values show the items, and `best_is_right` scores them."""
    lists: Mapping[str, Any] = field(default_factory=dict)
    """These `columns` hold comma lists. `padding` in the first is no answer, and 1 in `repeat`
    gives the answer before another topic."""
    skip: Sequence[Mapping[str, str]] = ()
    """Rows to count under `reason`, `when` or `unless` the lower-case cell in `column` matches."""
    tests: str | None = None
    """A pattern for the names of the columns in which a word such as Posttest marks a test."""
    nesting: str | None = None
    """`keep parent` drops an answer whose `parent` is another's `answer_id`. `keep parts` drops
    one whose item is another's `parent`."""
    lookup: Mapping[str, Any] = field(default_factory=dict)
    """A second `file`, also sought in `folders`, that adds columns to the rows it matches `on`."""
    voiding: Mapping[str, str] = field(default_factory=dict)
    """A row whose `column` matches `pattern` cancels the answer whose id is in `target`."""
    response_unit: str | None = None
    time_unit: str | None = None
    dates: str | None = None
    pass_score: float | None = None
    stamps_answer: bool = False
    """The time is that of the answer, not of the question."""
    running_durations: bool = False
    """A retry's response time may include the earlier tries."""
    bundles: bool = False
    """Answers with the same `order` were asked together, and each has their mean response time."""
    order_per_topic: bool = False
    """`order` starts again in each topic."""
    topic_optional: bool = False
    """An answer without a topic still counts."""
    topic_separator: str | None = None
    """Divides the topics of an answer that counts in several."""
    row_per_topic: bool = False
    """An answer that counts in several topics is repeated, with the same `order`."""
    first_showing_is_study: bool = False
    """A learner's first row for an item is a study trial if it is right and has no `response`."""
    empty: str | None = None
    """What stands for no value."""
    quotes: bool = True
    """Between tabs, whether a quotation mark encloses a cell or is a character like any other."""


OWN = Layout("tutorlens", "one answer a row")


@cache
def known_layouts() -> dict[str, Layout]:
    found = sorted(files(__name__).iterdir(), key=lambda file: file.name)
    layouts = [
        Layout(file.name.removesuffix(".toml"), **tomllib.loads(file.read_text("utf-8")))
        for file in found
        if file.name.endswith(".toml")
    ]
    return {layout.name: layout for layout in (OWN, *layouts)}
