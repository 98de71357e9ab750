"""Text that should not be taken for categories: numbers, dates, and values that never repeat."""

import re
from collections import Counter
from collections.abc import Collection
from typing import Any

_MOST = 0.9  # the share of a column that tells what it is; the rest may be slips and remarks
_SAMPLE = 300  # distinct values, which tell that share well enough
_FEW = 20  # rows that may all differ by chance, and measurements that may as well be levels

_GAP = re.compile(
    r"[-?.*_\N{EN DASH}\N{EM DASH}]+|#?n/?a|n\.a\.|nan|null|none|missing|unknown", re.I
)
_CURRENCY = (
    r"(?:[a-z]{0,2}\$|[€£¥₹]|rs\.?|kr\.?|usd|eur|gbp|jpy|chf|inr|cad|aud|cny|brl|[sn][eo]k) ?"
)
_SIGN = r"[-+\N{MINUS SIGN}(~=\"' ]*"
_DIGITS = r"[.,]?\d[\d.,'\s]*(?:e[-+]?\d+)?"
_NUMBER = re.compile(
    rf"""{_SIGN}(?:{_DIGITS}|inf)(?:%|{_CURRENCY})?[)" ]*"""
    rf"|{_SIGN}{_CURRENCY}-?{_DIGITS}(?:[kmb]|bn)?\)?"
    r"|\[[-+\d.,e\s]+\]",
    re.I,
)
_MEASUREMENT = re.compile(rf"{_SIGN}{_DIGITS}(\D{{1,8}}[23]?)", re.I)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"""(?:[a-z]{{3,9}},?\ )?  # a weekday
    (?: \d{{1,4}}([-/.])\d{{1,2}}\1\d{{2,4}} | \d{{4}}([-/.])\d{{1,2}}\2\d
      | \d{{4}}[-/](?:0[1-9]|1[0-2]) | \d{{1,2}}/\d{{4}} | \d{{4}}[-\ ]?q[1-4] | \d{{8}}(?=T)
      | (?:\d{{1,4}}[-\ ]?)?{_MONTH}[-\ ]*\d{{1,4}} | \d{{4}}年.*
      | \d+:\d\d | \d+\ days?,?(?=\ \d+:)  # a time, or a duration
    )(?:[T,:\ ].*)?""",
    re.I | re.X,
)


def require_categories(name: Any, levels: Collection[Any], n_rows: int) -> None:
    """Refuse a text column, of so many values that are not gaps, if it is something else."""
    known = [level for level in levels if level is not None]
    sample = [text for text in known[:: -(-len(known) // _SAMPLE) or 1] if not _GAP.fullmatch(text)]
    if not sample:
        return
    numbers = list(filter(_NUMBER.fullmatch, sample))
    units = Counter(found[1].strip() for found in map(_MEASUREMENT.fullmatch, sample) if found)
    with_unit = max(units.values(), default=0) if len(sample) > _FEW else 0

    if len(dates := list(filter(_DATE.fullmatch, sample))) >= _MOST * len(sample):
        found = f"dates as text, such as {dates[0]!r}"
        way_out = "Convert it, as with pandas.to_datetime"
    elif max(len(numbers), with_unit) >= _MOST * len(sample):
        example = next((text for text in known if not _is_float(text)), known[0])
        found = f"numbers as text, such as {example!r}"
        way_out = "Convert it, as with read_csv's na_values, thousands and decimal"
    elif n_rows >= _FEW and len(known) > _MOST * n_rows:
        found = f"{len(known)} distinct values in {n_rows} rows, such as {known[0][:60]!r}"
        way_out = "If it is an id, leave it out; if it is free text, vectorise it"
    else:
        return
    raise ValueError(
        f"Input column '{name}' holds {found}. {way_out}. To give each value a coefficient "
        f"instead, pass categorical=[{name!r}]."
    )


def _is_float(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d*\.?\d+", text))
