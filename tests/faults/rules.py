"""What must hold of a history. Each rule gives a line for each way in which it does not."""

import bisect
import itertools
import math
from collections import defaultdict

from tests.faults.actors import CONTESTED
from tests.faults.faults import ENGINES_SILENT, STORE_LOST
from tests.faults.greedy import CAPACITY

# With this many, the others' one token has nearly filled its own share, and may lose its oldest.
_CHANGES_KEPT = 0.9 * CAPACITY * 1024 / 16 / 2
_BOOTS_KEPT = 0.9 * CAPACITY * 1024 * 6 / 16 / 16
# After such a fault, until every engine has been heard again.
_RETURN = 6.0
# A call that took less has had one attempt, or only ones that were answered.
_ONE_ATTEMPT = 2.0


class History:
    def __init__(self, events):
        self._events = defaultdict(list)
        for event in events:
            self._events[event["kind"]].append(event)
        self.registers = defaultdict(list)
        for write in self["write"]:
            self.registers[write["name"], write["source"]].append(write)
        exits = {event["boot"]: event["end"] for event in self["exit"]}
        self.lives = [{**boot, "exit": exits.get(boot["boot"], math.inf)} for boot in self["boot"]]

    def __getitem__(self, kind):
        return self._events[kind]

    def excused(self, start, end, *excuses, after=0.0):
        return any(
            fault["excuse"] in excuses and fault["start"] < end and start < fault["end"] + after
            for fault in self["fault"]
        )

    def last_loss(self, before):
        lost = (fault["end"] for fault in self["fault"] if fault["excuse"] == STORE_LOST)
        return max((end for end in lost if end <= before), default=0)

    def names_in_doubt(self, start, end):
        """The service may rightly not know which engines live."""
        return self.excused(start, end, STORE_LOST, ENGINES_SILENT, after=_RETURN)


def no_acknowledged_declaration_is_lost(history):
    """A listing or a seal has the last acknowledged value, or one that may have followed it."""
    for read in (*history["read"], *history["boot"]):
        for source, value in read["values"].items():
            writes = history.registers[read["name"].partition("/")[0], source]
            begun = bisect.bisect(writes, read["end"], key=lambda write: write["start"])
            possible = _possible(history, writes[:begun], read)
            if value not in possible:
                yield f"{source} was {value}, not one of {sorted(possible)}, in {read}"


def _possible(history, writes, read):
    possible, absent = set(), False
    for write in reversed(writes):
        outcome, retried = write["outcome"], write["end"] - write["start"] > _ONE_ATTEMPT
        may_come_late = outcome == "unknown" or (outcome == "refused" and retried)
        if may_come_late or not (absent or outcome == "refused"):
            possible.add(write["value"])
        if write["end"] < read["start"] and not history.excused(
            write["start"], read["end"], STORE_LOST
        ):
            if outcome == "done":
                return possible
            absent |= outcome == "absent"  # It wrote nothing, so it fences no earlier attempt.
    return possible | {0}


def nothing_is_refused_without_cause(history):
    for write in history["write"]:
        causes = {
            "TooLate": not write["staged"] and write["name"] not in ("no-engines", CONTESTED),
            "Conflict": write["name"] == CONTESTED,
        }
        if not causes.get(write["why"], True):
            yield f"nothing stood in the way of {write}"


def each_declaration_is_sealed_refused_or_staged(history):
    for (name, source), writes in history.registers.items():
        lives = [life for life in history.lives if life["name"].startswith(f"{name}/")]
        for write, following in itertools.zip_longest(writes, writes[1:]):
            if write["outcome"] != "done" or write["staged"] or not write["value"]:
                continue
            until = following["start"] if following else math.inf
            for life in lives:
                met = life["end"] < until and life["exit"] > write["end"]
                doubt = history.names_in_doubt(write["start"], max(write["end"], life["end"]))
                if met and life["values"][source] != write["value"] and not doubt:
                    yield f"{write} was accepted, but {life} ran without it"


def rivals_never_both_win(history):
    """Neither two requirements that disagree, nor two engines of one name."""
    held = [
        (CONTESTED, write["end"], following["start"], write["start"])
        for (name, _), writes in history.registers.items()
        for write, following in itertools.pairwise(writes)
        if name == CONTESTED and write["value"] and write["outcome"] == "done"
    ]
    held += [(life["name"], life["end"], life["exit"], life["start"]) for life in history.lives]
    for first, second in itertools.pairwise(sorted(held)):
        overlap = first[0] == second[0] and second[1] < first[2]
        if overlap and not history.names_in_doubt(min(first[3], second[3]), second[1]):
            yield f"{first} and {second} were held at once"


def revisions_never_fall(history):
    last = {}
    for saw in history["saw"]:
        key = saw["watcher"], saw["name"], saw["epoch"]
        if saw["revision"] < last.get(key, 0):
            yield f"after revision {last[key]} came {saw}"
        last[key] = saw["revision"]


def no_engine_is_harmed(history):
    yield from (f"{crash['who']} crashed: {crash['error']}" for crash in history["crash"])
    incarnations = {}
    exits = {life["boot"]: life["exit"] for life in history.lives}
    for saw in history["saw"]:
        if incarnations.setdefault(saw["launch_id"], saw["incarnation"]) != saw["incarnation"]:
            yield f"a boot changed its incarnation: {saw}"
        serving = saw["end"] < exits.get(saw["launch_id"], 0)
        unknown = saw["phase"] == "lost" or "no longer knows" in saw["reason"]
        if unknown and history.names_in_doubt(saw["end"], saw["end"]):
            continue
        if serving and saw["phase"] in ("failed", "stopped", "lost"):
            yield f"a serving engine was shown as ended or lost: {saw}"


def the_history_has_each_acknowledged_change_once_and_in_order(history):
    """Since the store was last lost. It may also have changes whose answer never arrived."""
    for kept in history["kept"]:
        since = history.last_loss(kept["start"])
        for (name, source), writes in history.registers.items():
            values = [value for *key, value in kept["changes"] if key == [name, source]]
            serials = [_serial(value) for value in values if value]
            if serials != sorted(set(serials)):
                yield f"{source} at {name} has a change twice or out of order: {values}"
            writes = [w for w in writes if since < w["start"] and w["end"] < kept["start"]]
            if len(kept["changes"]) > _CHANGES_KEPT:  # Then its oldest tells where to begin.
                first = min(serials, default=math.inf)
                writes = itertools.dropwhile(lambda w, n=first: _serial(w["value"]) < n, writes)
            left = iter(values)
            for write in writes:
                if write["outcome"] == "done" and write["value"] not in left:
                    yield f"the history lacks {write}"
                    break


def nobody_else_is_refused_or_loses_a_record(history):
    """Whatever the greedy tenant takes. The rule above covers the history of declarations."""
    yield from (f"there was no room for {w}" for w in history["write"] if w["why"] == "OverQuota")
    yield from (f"no room for {c}" for c in history["crash"] if "OverQuota" in c["error"])
    yield from (f"no room for {s}" for s in history["saw"] if "--capacity" in str(s["notices"]))
    incarnations = {saw["launch_id"]: saw["incarnation"] for saw in history["saw"]}
    for kept in (kept for kept in history["kept"] if len(kept["boots"]) < _BOOTS_KEPT):
        since = history.last_loss(kept["start"])
        for life in history.lives:
            due = since < life["start"] and life["end"] < kept["start"]
            if due and (seen := incarnations.get(life["boot"])) and seen not in kept["boots"]:
                yield f"neither the listing nor the history has {life}"


def _serial(value):
    return int(str(value).rpartition("-")[2])


def everybody_ends_with_the_truth(history, listings, declarations):
    """`listings` has each replica's views. This may take a moment to hold."""
    truth = {view.name: view for view in listings[0]}
    if any(listing != listings[0] for listing in listings):
        yield "the replicas differ"
    for last in history["last"]:
        view = truth.get(last["name"])
        if not view or (view.phase, view.fields.get("boot"), view.fields.get("step")) != (
            "ready",
            last["boot"],
            last["step"],
        ):
            yield f"the engine said {last}, and the service has {view}"
        elif view.stale == (_by_source(view.declarations) == _by_source(declarations)):
            yield f"stale is wrong in {view}"
    seen = {(saw["watcher"], saw["name"]): saw for saw in history["saw"]}
    for watcher, name in itertools.product({w for w, _ in seen}, {*truth, *(n for _, n in seen)}):
        saw, view = seen.get((watcher, name), {}), truth.get(name)
        facts = ("epoch", "revision", "incarnation", "phase") if view else ()
        if any(saw.get(fact) != getattr(view, fact) for fact in facts):
            yield f"{watcher} ended with {saw}, and the service has {view}"
        if saw and not view and saw["phase"] not in ("stopped", "failed"):
            yield f"{watcher} still believes in {saw}"


def _by_source(declarations):
    return {declared.source: declared for declared in declarations if declared.name == "steady"}


OF_THE_PAST = [
    no_acknowledged_declaration_is_lost,
    each_declaration_is_sealed_refused_or_staged,
    nothing_is_refused_without_cause,
    rivals_never_both_win,
    revisions_never_fall,
    no_engine_is_harmed,
    the_history_has_each_acknowledged_change_once_and_in_order,
    nobody_else_is_refused_or_loses_a_record,
]
