"""A number as Excel shows it under a format code such as `#,##0.00` or `d mmm yyyy`."""

import calendar
import math
import operator
import re
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import cache
from itertools import pairwise

_DATE, _TIME = "yyyy-mm-dd", "h:mm:ss"
# Built-in formats that follow the reader's country. Their dates are given year first, which
# nobody misreads, and their money without a sign that the file does not name.
LOCAL_FORMATS = {
    **dict.fromkeys([14, *range(27, 32), 36, *range(50, 55), 57, 58], _DATE),
    **dict.fromkeys([*range(32, 36), 55, 56], _TIME),
    **dict.fromkeys([5, 6, 42], "#,##0;(#,##0)"),
    **dict.fromkeys([7, 8, 44], "#,##0.00;(#,##0.00)"),
    22: f"{_DATE} h:mm",
    47: "mm:ss.0",
}

_TOKEN = re.compile(
    r'(?is)"[^"]*"?|[\\_*].|\[[^\]]*\]|general|am/pm|a/p|上午/下午|e[-+]|([ymdhsge])\1*|a{3,}|.'
)
_DATE_TOKEN = re.compile(r"(?i)y+|m+|d+|h+|s+|a{3,}|\[(?:h+|m+|s+)\]")
_CONDITION = re.compile(r"\[([<>=]{1,2})\s*(-?\d*\.?\d+)\]")
_COMPARE = {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge}
_PLACES = ("0", "#", "?")
_SECONDS = {"h": 3_600, "m": 60, "s": 1}
# Japan's, each with its Latin initial.
_ERAS = (
    ("R令和", datetime(2019, 5, 1)),
    ("H平成", datetime(1989, 1, 8)),
    ("S昭和", datetime(1926, 12, 25)),
    ("T大正", datetime(1912, 7, 30)),
    ("M明治", datetime(1868, 1, 1)),
)
_EXACT = Context(prec=700, rounding=ROUND_HALF_UP)


def formatted(number: float, code: str, *, from_1904: bool = False) -> str:
    plain = _general(number)
    if code.lower() in ("", "general", "@") or not math.isfinite(number):
        return plain
    tokens, is_signed = _section(number, code)
    # Excel keeps 15 digits.
    amount, sign = abs(Decimal(plain)), "-" if is_signed and number < 0 else ""
    try:
        if any(map(_DATE_TOKEN.fullmatch, tokens)):
            text = _moment(abs(number), tokens, from_1904)
        else:
            text = _number(amount, tokens)
            sign *= bool(re.search("[1-9]", text))
    except (OverflowError, ValueError):
        return plain
    text = " ".join(text.split())
    return sign + text if text or not number else f"[hidden: {plain}]"


def formatted_text(text: str, code: str) -> str:
    """A fourth section, or one with `@`, is for text."""
    sections = _sections(code)
    if not text or (len(sections) < 4 and "@" not in sections[-1]):
        return text
    shown = "".join(text if t.lower() in ("@", "general") else _literal(t) for t in sections[-1])
    return shown if shown.strip() else f"[hidden: {text}]"


def _general(number: float) -> str:
    text = f"{number + 0:.15G}"
    return f"{Decimal(text):f}" if "E-0" in text else text


@cache
def _sections(code: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in (found[0] for found in _TOKEN.finditer(code)):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _section(number: float, code: str) -> tuple[list[str], bool]:
    """The tokens that apply, and whether a minus goes before them."""
    sections = [tokens for tokens in _sections(code)[:3] if "@" not in tokens] or [["General"]]
    usual = [(">=" if len(sections) == 2 else ">", "0"), ("<", "0")]
    for index, tokens in enumerate(sections):
        stated = next(filter(None, map(_CONDITION.fullmatch, tokens)), None)
        if not stated and index == len(sections) - 1:
            return tokens, index != 1 or any(map(_CONDITION.fullmatch, sections[0]))
        sign, bound = stated.groups() if stated else usual[index]
        compare = _COMPARE.get(sign, operator.ne if sign == "<>" else operator.eq)
        if compare(number, float(bound)):
            return tokens, not (sign in ("<", "<=", "=") and float(bound) <= 0)
    return ["General"], True


def _literal(token: str) -> str:
    match token[0]:
        case '"':
            return token.strip('"')
        case "\\":
            return token[1:]
        case "_" | "*":
            return ""
        case "[":
            return token[2:-1].partition("-")[0] if token[1:2] == "$" else ""
    return token


def _moment(days: float, tokens: list[str], from_1904: bool) -> str:
    places = len(found[1]) if (found := re.search(r"(?i)s\]?\.(0+)", "".join(tokens))) else 0
    seconds, part = divmod(round(days * 86_400 * 10**places), 10**places)
    # Excel counts a 29 February 1900, and a 0 January.
    start = datetime(1904, 1, 1) if from_1904 else datetime(1899, 12, 30 if days >= 60 else 31)
    is_day_0 = seconds < 86_400 and not from_1904
    start += timedelta(days=is_day_0)
    moment, codes = start + timedelta(seconds=seconds), [token.lower() for token in tokens]
    units = [(at, code.strip("[")[0]) for at, code in enumerate(codes) if _DATE_TOKEN.match(code)]
    minutes = {at for (_, unit), (at, _) in pairwise(units) if unit == "h"}
    minutes |= {at for (at, _), (_, unit) in pairwise(units) if unit == "s"}
    halves = next((token for token in tokens if "/" in token[1:] and token[0] in "aA上"), "")
    month, day = calendar.month_name[moment.month], calendar.day_name[moment.weekday()]
    names = {"mmm": month[:3], "mmmm": month, "mmmmm": month[0], "ddd": day[:3], "aaa": day[:3]}
    hour = (moment.hour - 1) % 12 + 1 if halves else moment.hour
    numbers = {"m": moment.month, "d": moment.day, "h": hour, "s": moment.second}
    if is_day_0:
        numbers["d"] = 0
    era, began = next((each for each in _ERAS if moment >= each[1]), _ERAS[-1])
    has_era = any(code[0] == "g" for code in codes)
    decimals, pieces = list(f"{part:0{places}}" * bool(places)), []
    for at, (token, code) in enumerate(zip(tokens, codes, strict=True)):
        if token == halves:
            pieces.append(token.split("/")[moment.hour >= 12])
        elif code == "0" and decimals:
            pieces.append(decimals.pop(0))
        elif code in ("g", "gg", "ggg"):
            pieces.append({"g": era[0], "gg": era[1], "ggg": era[1:]}[code])
        elif code in ("e", "ee"):
            pieces.append(f"{moment.year - (began.year - 1) * has_era:0{len(code)}}")
        elif not _DATE_TOKEN.fullmatch(code):
            pieces.append(_literal(token))
        elif code[0] == "[":
            pieces.append(f"{seconds // _SECONDS[code[1]]:0{len(code) - 2}}")
        elif code[0] == "y":
            pieces.append(str(moment.year)[2 if len(code) < 3 else 0 :])
        elif len(code) > 2 and code[0] in "mda":
            pieces.append(names.get(code, month if code[0] == "m" else day))
        else:
            value = moment.minute if code[0] == "m" and at in minutes else numbers[code[0]]
            pieces.append(f"{value:0{min(2, len(code))}}")
    return "".join(pieces)


def _number(amount: Decimal, tokens: list[str]) -> str:
    amount *= 100 ** tokens.count("%")
    if not any(token in _PLACES for token in tokens):
        plain = _general(float(amount))
        return "".join(plain if t.lower() == "general" else _literal(t) for t in tokens)
    shape = "".join(token if len(token) == 1 else " " for token in tokens)
    if fraction := re.search(r"([0#?]+) *?/ *([1-9]\d*|[0#?]+)", shape):
        return _fraction(amount, tokens, fraction)
    for at, token in enumerate(tokens):
        if token.upper() in ("E+", "E-"):
            step = max(1, len(re.findall("[0#?]", shape[:at].partition(".")[0])))
            digits = 1 + len(re.findall("[0#?]", shape[:at].partition(".")[2]))
            rounded = Context(prec=digits + step - 1, rounding=ROUND_HALF_UP).plus(amount)
            power = rounded.adjusted() // step * step if amount else 0
            sign = "-" if power < 0 else token[1].strip("-")
            mantissa = _number(amount.scaleb(-power), tokens[:at])
            return f"{mantissa}{token[0]}{sign}{_whole(str(abs(power)), tokens[at + 1 :])}"
    amount /= 1_000 ** sum(map(len, re.findall(r"(?<=[0#?.]),+(?![,0#?])", shape)))
    is_grouped = bool(re.search("[0#?],+[0#?]", shape.partition(".")[0]))
    commas = {at for run in re.finditer("(?<=[0#?.]),+", shape) for at in range(*run.span())}
    tokens = [token for at, token in enumerate(tokens) if at not in commas]
    point = tokens.index(".") if "." in tokens else len(tokens)
    places = sum(token in _PLACES for token in tokens[point:])
    rounded = _EXACT.quantize(amount, Decimal(10) ** -places)
    whole, _, decimals = f"{rounded:f}".partition(".")
    left = list(decimals.rstrip("0"))
    after = (
        (left.pop(0) if left else token.strip("#?")) if token in _PLACES else _literal(token)
        for token in tokens[point:]
    )
    return _whole(whole, tokens[:point], is_grouped) + "".join(after)


def _whole(digits: str, tokens: list[str], is_grouped: bool = False) -> str:
    """The digits fill the places from the right, and the first place takes all that are left."""
    places = [at for at, token in enumerate(tokens) if token in _PLACES]
    least = len("".join(tokens[at] for at in places).lstrip("#?").replace("?", ""))
    left = [
        digit + "," * (is_grouped and at % 3 == 0 < at)
        for at, digit in enumerate(reversed(digits.lstrip("0").zfill(least)))
    ]
    pieces = [*map(_literal, tokens), ""]
    for at in reversed(places):
        pieces[at] = left.pop(0) if left else ""
    lead = places[0] if places else -1
    pieces[lead] = "".join(reversed(left)) + pieces[lead]
    return "".join(pieces)


def _fraction(amount: Decimal, tokens: list[str], found: re.Match[str]) -> str:
    before, after = tokens[: found.start()], "".join(map(_literal, tokens[found.end() :]))
    if found[2][0] in _PLACES:
        nearest = Fraction(amount).limit_denominator(10 ** len(found[2]) - 1)
        above, below = nearest.as_integer_ratio()
    else:
        above, below = int(amount * int(found[2]) + Decimal("0.5")), int(found[2])
    if not any(token in _PLACES for token in before):
        return f"{_whole('', before)}{above}/{below}{after}"
    whole, above = divmod(above, below)
    text = _whole(str(whole), before) + (f" {above}/{below}" if above else "" if whole else "0")
    return text + after
