"""Decides what a replay does with one archived item, from what became of it then and today."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from tidegate.journal.archive.history import Outcome, Sent, added_up
from tidegate.lake.periods import FOREVER, Period


class Today(NamedTuple):
    """What today's stages make of it."""

    outcome: Outcome  # with only what it sends the replayed sink
    error: str = ""  # if it is quarantined, or any of the items that it opens into
    others: frozenset[str] = frozenset()  # for a quarantined one: the other targets that want it


class Decision(NamedTuple):
    outcome: Outcome  # for the archive
    is_taken: bool = False  # its rows within the span are staged
    # Periods that must be replayed together, or it would be lost or stored twice.
    linked: frozenset[Period] = frozenset()
    is_failing: bool = False  # it had rows, and today's stages fail on it
    renews_failures: bool = False  # today's failures for the sink take the place of its old ones
    misfits: int = 0  # of its rows, those that are now invalid


def is_within(span: Period, period: Period | None) -> bool:
    return period is not None and span.start_ms <= period.start_ms < span.end_ms


def decide(old: Outcome, today: Today, target: str, span: Period, *, is_keyed: bool) -> Decision:
    had, gets = [each for each in old.sent if each.target == target], today.outcome.sent
    # A record that was quarantined whole can be marked as landed only as a whole.
    if old.kind == "duplicate" or (old.kind == "quarantined" and today.error and not had):
        return Decision(old)
    was, now = _rows(had), _rows(gets)
    invalid_then, invalid_now = (sum(e.events for e in sent if e.invalid) for sent in (had, gets))
    is_moved = was - now and (now - was or invalid_now or today.error)
    is_revived = now - was and (invalid_then or old.kind == "quarantined" or old.is_unkeyed)
    linked = frozenset(was | now if is_moved or is_revived else ())
    was_within, is_now_within = (any(is_within(span, p) for p in each) for each in (was, now))
    is_failing = was_within and bool(today.error) and bool(was - now)
    misfits = was_within * max(min(invalid_now - invalid_then, was.total() - now.total()), 0)
    # A keyed table keeps the row of a change that is not applied again.
    if not (is_now_within or (was_within and not is_keyed)):
        return Decision(old, linked=linked, is_failing=is_failing, misfits=misfits)
    sent = added_up(
        [
            *(each for each in old.sent if each.target != target),
            *(each for each in had if not (each.invalid or is_within(span, each.period))),
            *(each for each in gets if each.invalid or is_within(span, each.period)),
            *([Sent(target, invalid=today.error)] if is_failing else []),
        ]
    )
    renews = bool(invalid_then or invalid_now or is_failing)
    return Decision(_with_sent(old, today, sent), True, linked, is_failing, renews, misfits)


def _rows(sent: Iterable[Sent]) -> Counter[Period]:
    """Rows from before the sink's path had periods are in none that could be replayed."""
    rows: Counter[Period] = Counter()
    for each in sent:
        if not each.invalid:
            rows[each.period or FOREVER] += each.events
    return rows


def _with_sent(old: Outcome, today: Today, sent: tuple[Sent, ...]) -> Outcome:
    if old.kind == "quarantined" and today.others - {each.target for each in sent}:
        return replace(old, sent=sent)
    if sent or today.outcome.kind != "filtered":
        return replace(old, kind="accepted", reason="", sent=sent)
    # One that is still a failure stays one.
    kept = old if old.kind == "quarantined" else today.outcome
    return replace(kept, sent=(), is_unkeyed=old.is_unkeyed)


def counts_between(old: Outcome, new: Outcome, target: str) -> Counter[str]:
    """How the pipe's counts change. A quarantined item is counted as its failure is removed."""
    counts: Counter[str] = Counter()
    for outcome, sign in ((old, -1), (new, 1)):
        counts[outcome.kind] += sign * (old.kind != "quarantined")
        for each in outcome.sent:
            if each.target == target:
                counts[f"routed {target}"] += sign * each.events
                counts[f"invalid {target}"] += sign * each.events * bool(each.invalid)
    return counts


def span_needed(span: Period, links: Collection[Period]) -> Period:
    """The least that holds `span` and cuts no link. Each link reaches over its linked periods."""
    while True:
        # A link binds its two ends, and says nothing of the periods between them.
        cut = [
            each
            for each in links
            if span.start_ms <= each.start_ms < span.end_ms
            or span.start_ms < each.end_ms <= span.end_ms
        ]
        wider = Period(
            min(each.start_ms for each in (span, *cut)), max(each.end_ms for each in (span, *cut))
        )
        if wider == span:
            return span
        span = wider


def links_of(linked: Collection[Period]) -> set[Period]:
    """For `span_needed`."""
    ordered = sorted(linked)
    return {Period(ordered[0].start_ms, each.end_ms) for each in ordered[1:]}
