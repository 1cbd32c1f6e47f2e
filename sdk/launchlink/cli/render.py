"""Views, for people."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timezone

from launchlink.cli.output import Table, print_lines, print_table, table
from launchlink.compare import Finding
from launchlink.compare.older_views import upgraded
from launchlink.compare.rules import ODD_FIELDS
from launchlink.model.declarations import Declaration
from launchlink.model.errors import listed
from launchlink.model.history import DeclarationChange, PastEngine
from launchlink.model.kv import EventSource
from launchlink.model.preview import Effect
from launchlink.model.resolution import Receipt, pending
from launchlink.model.values import same, show
from launchlink.model.view import View


def fleet(views: Iterable[View]) -> Table:
    def row(view: View) -> list[object]:
        outcomes = Counter(receipt.outcome for receipt in view.receipts)
        kv = view.kv
        return [
            view.name,
            view.phase,
            view.server.models[0] if view.server and view.server.models else view.model,
            _role(view),
            view.host,
            age(view.attached_at),
            f"{view.kind} {view.version}",
            *((kv.page_size, kv.event_block_size, kv.total_blocks or "") if kv else "---"),
            ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items())),
            "; ".join(_remarks(view)),
        ]

    headers = "NAME PHASE MODEL ROLE HOST AGE ENGINE PAGE BLOCK BLOCKS RECEIPTS NOTE"
    spare = "BLOCKS ENGINE PAGE RECEIPTS HOST ROLE AGE MODEL BLOCK"
    return table(headers.split(), map(row, views), spare.split())


def _role(view: View) -> str:
    try:
        return view.role or upgraded(view).role
    except ODD_FIELDS:  # `check` says why.
        return ""


def age(since: datetime | None) -> str:
    if not since:
        return ""
    seconds = max(0, int((datetime.now(timezone.utc) - since).total_seconds()))
    units = ((86400, "d"), (3600, "h"), (60, "m"))
    return next((f"{seconds // n}{unit}" for n, unit in units if seconds >= 2 * n), f"{seconds}s")


def declared_at(receipt: Receipt, view: View) -> str:
    return "" if view.plan or receipt.name in ("", view.name) else f" (at {receipt.name})"


def receipts(view: View) -> Table:
    def row(receipt: Receipt) -> list[object]:
        feature = f" ({receipt.feature})" if receipt.feature not in ("", receipt.field) else ""
        source = f"{receipt.source} {receipt.origin}{declared_at(receipt, view)}"
        return [
            receipt.field + feature,
            show(receipt.declared),
            source,
            receipt.outcome,
            receipt.detail,
        ]

    return table(
        ["FIELD", "DECLARED", "BY", "OUTCOME", "DETAIL"],
        map(row, view.receipts),
        spare=["BY", "DECLARED"],
    )


def declarations(found: Iterable[Declaration]) -> Table:
    rows: list[list[object]] = []
    for d in found:
        wishes = [[r.origin, r.field, show(r.declared)] for r in pending([d])]
        rows += [[d.name, d.source, *wish] for wish in wishes or [["nothing", "", ""]]]
    return table(["NAME", "SOURCE", "KIND", "FIELD", "VALUE"], rows)


def effects(found: Iterable[Effect]) -> list[str]:
    """Engines with the same effect share a line."""
    names: dict[str, list[str]] = {}
    for effect in found:
        parts = [f"would reject {key} ({why})" for key, why in effect.rejected.items()]
        if changes := [change for change in effect.pending if change.field not in effect.rejected]:
            parts.append(f"a restart would change {', '.join(map(str, changes))}")
        names.setdefault("; ".join(parts) or "no change", []).append(effect.name)
    return [f"{_some(engines)}: {text}" for text, engines in names.items()]


def history(entries: Iterable[DeclarationChange | PastEngine]) -> Table:
    def row(entry: DeclarationChange | PastEngine) -> list[object]:
        when = entry.changed_at and f"{entry.changed_at:%Y-%m-%d %H:%M:%S}"
        if isinstance(entry, PastEngine):
            how = " ".join(filter(None, [entry.kind, entry.version, entry.phase]))
            how = f"{how}: {entry.reason}" if entry.reason else how
            return [entry.revision, when, entry.name, "", how]
        wishes = pending([entry.declaration] if entry.declaration else [])
        asked = ", ".join(r.feature or f"{r.origin} {r.field}={show(r.declared)}" for r in wishes)
        what = f"declared {asked or 'nothing'}" if entry.declaration else "withdrew"
        return [entry.revision, when, entry.name, entry.caller, f"{entry.source} {what}"]

    return table(["REVISION", "TIME (UTC)", "NAME", "CALLER", "WHAT"], map(row, entries))


def _some(items: Sequence[object]) -> str:
    return listed(items[:5], len(items))


def one_line(view: View) -> str:
    kv = view.kv
    sizes = f", page_size {kv.page_size}, event_block_size {kv.event_block_size}" if kv else ""
    return "; ".join([f"{view.name}: {view.phase}{sizes}", *_remarks(view)])


def print_view(view: View, *, every_field: bool = False) -> None:
    state = "the boot would stop" if view.phase.ended else "the boot would go on"
    print_lines(
        f"{view.name}: {state if view.plan else view.phase}, {view.kind} {view.version}",
        *(f"  {remark}" for remark in (*_remarks(view), *view.notices)),
    )
    if limits := limits_of([view]):
        print_lines("", *limits)
    if view.receipts:
        print_lines("")
        print_table(receipts(view))
    if lines := _serving(view):
        print_lines("", *lines)
    sources = {key: view.explain(key).source for key in view.fields}
    rows = [
        [key, show(view[key], 40), _raw(view, key), source]
        for key, source in sources.items()
        if every_field or (source not in ("default", "unknown") and not key.startswith("_"))
    ]
    if rows:
        # What somebody asked for comes before what the engine filled in.
        asked = {receipt.field for receipt in view.receipts}
        rows.sort(key=lambda row: not (row[0] in view.explicit or row[0] in asked))
        print_lines("")
        print_table(table(["FIELD", "VALUE", "RAW", "SET BY"], rows, spare=["RAW", "SET BY"]))
    if more := len(view.fields) - len(rows):
        print_lines("", f"{more} more fields are not shown. `get --all` lists them.")


def limits_of(plans: Sequence[View]) -> list[str]:
    """What these plans assumed and did not check. A line that is not of all names its plans."""
    lines: dict[str, list[str]] = {}
    for label, part in (("assumed  ", "assumed"), ("unchecked", "unchecked")):
        for plan in plans:
            for text in getattr(plan, part):
                lines.setdefault(f"{label} {text}", []).append(plan.name)
    return [
        f"{line} ({', '.join(names)})" if len(names) < len(plans) else line
        for line, names in lines.items()
    ]


def count_of(findings: Sequence[Finding], views: Sequence[View]) -> str:
    def counted(number: int, noun: str) -> str:
        return f"1 {noun}" if number == 1 else f"{number or 'No'} {noun}s"

    warnings = sum(finding.warning for finding in findings)
    also = f" and {counted(warnings, 'warning')}" if warnings else ""
    engines = "1 engine" if len(views) == 1 else f"{len(views)} engines"
    return f"{counted(len(findings) - warnings, 'finding')}{also} in {engines}."


def _raw(view: View, key: str) -> str:
    return (
        "" if view.raw[key] is None or same(view[key], view.raw[key]) else show(view.raw[key], 20)
    )


def _remarks(view: View) -> list[str]:
    remarks = [view.reason] if view.reason and not view.plan else []  # A plan says it last.
    if view.not_ready_because:
        remarks.append(f"will not be ready: {view.not_ready_because}")
    if view.node and view.is_follower:
        remarks.append(f"follower node {view.node.rank}")
    if view.mode == "observe":
        remarks.append("only observing")
    if view.stale and not view.phase.ended:
        remarks.append(f"stale: a restart would change {_some(view.pending)}")
    stopped = view.phase == "stopped"
    if (previous := view.previous) and previous.failures and not (view.kv or stopped):
        earlier = f"after {previous.failures} failed or lost in a row"
        remarks.append(f"{earlier}, the last: {previous.reason}")
    return remarks


def _serving(view: View) -> list[str]:
    lines = []
    if kv := view.kv:
        sizes = [f"page_size {kv.page_size}", f"event_block_size {kv.event_block_size}"]
        if kv.total_blocks:
            sizes.append(f"total_blocks {kv.total_blocks}")
        if kv.dtype:
            sizes.append(kv.dtype)
        if kv.bigram:
            sizes.append("bigram")
        lines.append(f"kv        {', '.join(sizes)}")
        if len(kv.groups) > 1:
            groups = (f"{g.index} {g.kind} with blocks of {g.block_size}" for g in kv.groups)
            lines.append("groups    " + ", ".join(groups))
        if kv.hashing:
            lines.append(f"hashing   {_stated(replace(kv.hashing, lora_keys=()))}")
        if not (kv.sources or kv.outbound or view.mode == "outside" or view.is_follower):
            lines.append("events    none. Declare --kv-events to turn them on")
        lines += [_events(source, "at") for source in kv.sources]
        lines += [_events(source, "connects to") for source in kv.outbound]
    lines += [f"metrics   rank {source.dp_rank} at {source.endpoint}" for source in view.metrics]
    if view.capacity:
        lines.append(f"capacity  {_stated(view.capacity)}")
    if view.server and (server := _stated(view.server)):
        lines.append(f"server    {server}")
    if view.transfer:
        lines.append(f"transfer  {view.transfer.connector}")
    lines += [f"variable  {name}={value}" for name, value in view.environment.items()]
    return lines


def _events(source: EventSource, where: str) -> str:
    line = f"events    rank {source.dp_rank} {where} {source.endpoint}"
    if source.topic:
        line += f", topic {show(source.topic)}"
    if source.replay_endpoint:
        line += f", replay at {source.replay_endpoint}"
    return f"{line} (this host only)" if source.local_only else line


def _stated(record: object) -> str:
    return ", ".join(
        f"{key} {' '.join(map(str, value)) if isinstance(value, tuple) else value}"
        for key, value in vars(record).items()
        if value
    )
