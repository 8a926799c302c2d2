"""Patterns in a topic's runs that limit what the model may be asked to learn from them."""

import numpy as np

from tutorlens.mastery.sheet import Floats, Ints, Sheet

_CLEAR_TREND = 2.5
"""In standard errors."""
_STICKY = 0.1
"""The correlation of two answers to one item, beyond that of answers to different items."""


def _item_means(item: Ints, values: Floats) -> Floats:
    return np.bincount(item, values) / np.maximum(np.bincount(item), 1)


def has_fixed_order(sheet: Sheet) -> bool:
    """Whether each item has its own place, so that practice cannot be told from easier items."""
    position, item = np.nonzero(sheet.answered)[0], sheet.item[sheet.answered]
    freedom = max(len(item) - len(np.unique(item)), 1)
    strayed = position - _item_means(item, position)[item]
    return bool((strayed**2).sum() / freedom <= 0.02 * position.var())


def gets_easier(sheet: Sheet) -> bool:
    """Whether later items go better than a chance order explains.

    Courses often put hard items last, and seldom first, so this is a sign of learning.
    """
    position, item = np.nonzero(sheet.answered)[0], sheet.item[sheet.answered]
    common = np.bincount(item) >= sheet.runs / 2
    place, accuracy = (
        _item_means(item, one)[common] for one in (position, sheet.correct[sheet.answered])
    )
    if len(place) < 5 or not place.std() * accuracy.std():
        return False
    correlation = min(np.corrcoef(place, accuracy)[0, 1], 0.999)
    return bool(correlation > np.tanh(_CLEAR_TREND / np.sqrt(len(place) - 3)))


def answers_stick(sheet: Sheet) -> bool:
    """Whether learners know or lack single items, so that a repeat echoes the last answer to it."""
    if not sheet.has_repeats:
        return False
    last = np.full(sheet.item.shape, -1)
    for place in range(len(last) - 1):
        last[place + 1 :][sheet.item[place + 1 :] == sheet.item[place]] = place
    position, run = np.nonzero(sheet.answered & (last > 0))
    if not len(run):
        return False
    item, then = sheet.item[position, run], last[position, run]
    right = sheet.correct[position, run]
    surprise: Floats = right - _item_means(item, right)[item]
    # The answer just before the last one shows what skill alone would make them share.
    echo = surprise * (sheet.correct[then, run].astype(float) - sheet.correct[then - 1, run])
    return bool(echo.mean() > max(_STICKY * surprise.var(), 2 * echo.std() / len(echo) ** 0.5))
