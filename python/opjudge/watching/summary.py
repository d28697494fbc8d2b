"""What `watch` and `capture` print at the end."""

from __future__ import annotations

import os
from collections import Counter, defaultdict

from opjudge.terminal import shell_word
from opjudge.watching.events import Called, LeftOut
from opjudge.watching.settings import Settings
from opjudge.watching.tally import Cause, Tally

_MOST_PLACES = 3


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _some(names: Counter[str]) -> str:
    more = len(names) - _MOST_PLACES
    return ", ".join(list(names)[:_MOST_PLACES]) + (f" and {more} more" if more > 0 else "")


def path_word(settings: Settings, path: str) -> str:
    """A file of the folder, as the user would name it."""
    shown = os.fspath(settings.out) + path.removeprefix(settings.folder)
    return shell_word(f"./{shown}" if shown.startswith("-") else shown)


def backend_words(settings: Settings, call: Called) -> str:
    backend = "compile" + f":{call.device}" * (call.device != "cpu") if call.is_region else call.device
    return f"--backend torch:{backend}" + "".join(f" --preload {shell_word(m)}" for m in settings.preload)


def _cause(settings: Settings, cause: Cause, *, is_first: bool) -> list[str]:
    first, call = cause.first, cause.first.call
    kind = (first.record or {}).get("fault") or (first.record or {})["verdict"]
    op = f"{first.op}, " * (first.op != call.name)
    title = f"{kind}: {call.name} ({op}{first.dtype}) on {call.device}"
    lines = ["", f"First wrong call: {title}" if is_first else title, f"  in {call.site}"]
    lines += first.details.splitlines()
    if cause.count > 1:
        steps = f", up to step {cause.last_step}" * (cause.last_step > call.site.step)
        lines.append(f"  {cause.count:,} calls are wrong alike{steps}: in {_some(cause.modules)}")
    if first.saved:
        lines.append(f"  saved: {path_word(settings, first.saved)}")
    return lines


def _left_out(tally: Tally, title: str) -> list[str]:
    places: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for row in tally.rows.values():
        if isinstance(event := row.first, LeftOut) and row.calls:
            places[event.call.name, event.reason][event.call.site.line] += row.calls
    lines = [
        f"  {name}: {reason} ({counted(lines.total(), 'call')}: {_some(lines)})"
        for (name, reason), lines in sorted(places.items(), key=lambda item: -item[1].total())
    ]
    return ["", title, *lines] if lines else []


def _share(tally: Tally, settings: Settings) -> str:
    total = tally.judged + tally.left_out
    if not tally.judged:
        return "No call was judged" + (
            ": none matches the limits." if settings.is_limited and not total else "."
        )
    wrong = sum(cause.count for cause in tally.causes.values())
    share = f"{1000 * tally.judged // total / 10:g}%"
    calls = f"{tally.judged:,} of {counted(total, 'computing call')} ({share})"
    return (
        f"Judged {calls} in {counted(tally.steps, 'step')}: "
        + (f"{wrong:,} wrong, of {counted(len(tally.causes), 'cause')}." if wrong else "none is wrong.")
        + (f" {tally.weak:,} of the checks {'is' if tally.weak == 1 else 'are'} weak." if tally.weak else "")
    )


def of_watch(tally: Tally, settings: Settings) -> str:
    causes = list(tally.causes.values())
    lines = [line for cause in causes for line in _cause(settings, cause, is_first=cause is causes[0])]
    lines += _left_out(tally, "Not judged:")
    if causes and (saved := causes[0].first.saved):
        call = causes[0].first.call
        backend = backend_words(settings, call)
        lines += ["", "From the first wrong call to a bug report:"]
        lines += [f"  opjudge shrink {path_word(settings, saved)} {backend} --out small.json"]
        lines += [f"  opjudge repro small.json {backend}"]
        if not settings.preload:
            lines += [
                "  If a module of yours registers the device or its kernels, add --preload MODULE to both."
            ]
    return "\n".join([*lines, "", _share(tally, settings)])


def of_capture(tally: Tally, settings: Settings) -> str:
    lines = _left_out(tally, "Calls that no case can express:")[1:]
    if not tally.cases:
        return "\n".join([*lines, "No case was written."])
    preload = "".join(
        f" --preload {shell_word(m)}" for m in settings.preload if "observed" not in tally.cases
    )
    command = f"opjudge run {path_word(settings, settings.folder)} --backend {','.join(sorted(tally.cases))}"
    return "\n".join(
        [*lines, f"Wrote {counted(tally.cases.total(), 'case')}. To judge them: {command}{preload}"]
    )
