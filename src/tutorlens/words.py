"""Amounts in plain words, for sentences that are part of a result."""


def duration(seconds: float) -> str:
    units = ((86_400, "day"), (3600, "hour"), (60, "minute"), (1, "second"))
    size, unit = next((one for one in units if seconds >= one[0]), units[-1])
    amount = f"{seconds / size:.3g}"
    return f"{amount} {unit}{'' if amount == '1' else 's'}"
