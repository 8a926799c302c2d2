"""The one error that users are meant to see, in the words of the interface that they used."""

import re
import shlex


class InputError(ValueError):
    """Input that cannot be used. The message names the place, what was found and the fix.

    Write it once, with flags: the command line prints `message`, and `str` puts each flag as its
    keyword. Text in quotes or backticks, and a `tutorlens ...` command, stays as it is.
    """

    @property
    def message(self) -> str:
        """As written. Use this, and not `str`, to put one error's words inside another's."""
        return super().__str__()

    def __str__(self) -> str:
        return with_keywords(self.message)


_PLURALS = {
    "column": "columns",
    "covariate": "covariates",
    "policy": "policies",
    "reward": "rewards",
}
_SWITCHES = "median|practice|quick|no-[a-z]+"
# The words that follow a flag in a sentence about it. Any other word is its value.
_PROSE = (
    "a|an|and|as|are|but|can|cannot|does|for|gives|go|has|if|in|is|matches|must|names|needs|on|or|"
    "says|sets|takes|that|the|to|was|when|which|with|without|works|would"
)
_QUOTED = r"'[^'\n]*'(?:\"'\"'[^'\n]*')*"
_OPTION = re.compile(
    rf"--(?:(?P<switch>{_SWITCHES})(?![\w-])|(?P<flag>[a-z]+(?:-[a-z]+)*)(?![\w=/-]|\.\w)"
    rf"(?: (?!--|(?:{_PROSE})[.,]?(?:\s|$))(?P<value>{_QUOTED}|[^\s'(]\S*?(?=[.,;:)]*(?:\s|$))))?)"
)
_ANY_OPTION = re.sub(r"\?P<\w+>", "?:", _OPTION.pattern)
_PARTS = re.compile(
    rf"(?<![^\s(])(?:(?P<options>{_ANY_OPTION}(?: {_ANY_OPTION})*)"
    rf"|{_QUOTED}|\"[^\"\n]*\"|`[^`]*`|tutorlens \S+(?: \S+)*?(?=\.?(?:\n|$)|\. ))"
)


def with_keywords(text: str) -> str:
    """`--time-limit 20 --column item=id` becomes `time_limit=20, columns={'item': 'id'}`."""

    def reworded(part: re.Match[str]) -> str:
        if not part["options"]:
            return part[0]
        keywords = _keywords(part[0])
        # Within a sentence, a bare keyword would read as an ordinary word.
        return f"`{keywords}`" if part.start() and "=" not in keywords else keywords

    return _PARTS.sub(reworded, text)


def _keywords(options: str) -> str:
    given: dict[str, list[str]] = {}
    for option in _OPTION.finditer(options):
        flag, value = option["flag"], option["value"]
        if switch := option["switch"]:
            flag, value = switch.removeprefix("no-"), str(not switch.startswith("no-"))
        values = given.setdefault(_PLURALS.get(flag, flag).replace("-", "_"), [])
        if value:
            values.append(shlex.split(value)[0] if value.startswith("'") else value)
    return ", ".join(
        f"{keyword}={_python(keyword, values)}" if values else keyword
        for keyword, values in given.items()
    )


def _python(keyword: str, values: list[str]) -> str:
    if keyword in ("columns", "where", "test", "study") and all("=" in one for one in values):
        pairs: dict[str, list[str | None]] = {}
        for name, _, value in (one.partition("=") for one in values):
            pairs.setdefault(name, []).append((value or None) if keyword == "columns" else value)
        return repr({name: own if own[1:] else own[0] for name, own in pairs.items()})
    if values[1:]:
        return repr(values)
    # Topics and right answers are text, even where they look like numbers.
    literal = re.fullmatch(r"True|False|-?(0|[1-9]\d*)(\.\d+)?", values[0])
    return values[0] if literal and keyword not in ("topic", "right") else repr(values[0])
