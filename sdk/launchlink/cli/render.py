"""Views, for people."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from rich.table import Table

from launchlink.cli.output import print_lines, print_table, table
from launchlink.model.declarations import Declaration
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
            f"{view.kind} {view.version}",
            *((kv.page_size, kv.event_block_size, kv.total_blocks) if kv else "---"),
            ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items())),
            "; ".join(_remarks(view)),
        ]

    headers = ["NAME", "PHASE", "ENGINE", "PAGE", "BLOCK", "BLOCKS", "RECEIPTS", "NOTE"]
    return table(headers, map(row, views))


def receipts(found: Iterable[Receipt]) -> Table:
    def row(receipt: Receipt) -> list[object]:
        feature = f" ({receipt.feature})" if receipt.feature not in ("", receipt.field) else ""
        source = f"{receipt.source} {receipt.origin}"
        return [
            receipt.field + feature,
            show(receipt.declared),
            source,
            receipt.outcome,
            receipt.detail,
        ]

    return table(["FIELD", "DECLARED", "BY", "OUTCOME", "DETAIL"], map(row, found))


def declarations(found: Iterable[Declaration]) -> Table:
    rows: list[list[object]] = []
    for d in found:
        wishes = [[r.origin, r.field, show(r.declared)] for r in pending([d])]
        rows += [[d.name, d.source, *wish] for wish in wishes or [["nothing", "", ""]]]
    return table(["NAME", "SOURCE", "KIND", "FIELD", "VALUE"], rows)


def one_line(view: View) -> str:
    kv = view.kv
    sizes = f", page_size {kv.page_size}, event_block_size {kv.event_block_size}" if kv else ""
    return "; ".join([f"{view.name}: {view.phase}{sizes}", *_remarks(view)])


def print_view(view: View) -> None:
    print_lines(
        f"{view.name}: {view.phase}, {view.kind} {view.version}",
        *(f"  {remark}" for remark in (*_remarks(view), *view.notices)),
    )
    if view.receipts:
        print_lines("")
        print_table(receipts(view.receipts))
    if lines := _serving(view):
        print_lines("", *lines)
    changed = [
        [key, show(value, 60), show(view.raw[key], 60), view.explain(key).source]
        for key, value in view.fields.items()
        if not key.startswith("_") and (view.explicit[key] or not same(value, view.raw[key]))
    ]
    if changed:
        print_lines("")
        print_table(table(["FIELD", "VALUE", "RAW", "SET BY"], changed))


def _remarks(view: View) -> list[str]:
    remarks = [view.reason] if view.reason else []
    if view.stale and not view.phase.ended:
        remarks.append("stale: a restart would take other declarations")
    if (previous := view.previous) and previous.failures and not view.kv:
        remarks.append(f"after {previous.failures} failed in a row, the last: {previous.reason}")
    return remarks


def _serving(view: View) -> list[str]:
    lines = []
    if kv := view.kv:
        blocks = "" if kv.total_blocks is None else f"total_blocks {kv.total_blocks}, "
        lines.append(
            f"kv        page_size {kv.page_size}, event_block_size {kv.event_block_size}, "
            f"{blocks}{kv.dtype}{', bigram' * kv.bigram}"
        )
        for source in kv.sources:
            lines.append(
                f"events    rank {source.dp_rank} at {source.endpoint}"
                + f", topic {show(source.topic)}" * bool(source.topic)
                + f", replay at {source.replay_endpoint}" * bool(source.replay_endpoint)
                + " (this host only)" * source.local_only
            )
    lines += [f"metrics   rank {source.dp_rank} at {source.endpoint}" for source in view.metrics]
    if view.capacity:
        lines.append("capacity  " + ", ".join(f"{k} {v}" for k, v in vars(view.capacity).items()))
    return lines
