"""Finds the leader of a follower node, since a follower takes no request itself."""

from __future__ import annotations

from collections import defaultdict

from launchlink.model.phases import Phase
from launchlink.model.view import View


class Leaders:
    """Nodes belong together if they name the same rendezvous."""

    def __init__(self) -> None:
        self._rendezvous: dict[str, str] = {}
        self._leaders: dict[str, dict[str, View]] = defaultdict(dict)
        self._followers: dict[str, dict[str, View]] = defaultdict(dict)

    def see(self, view: View, *, counts: bool) -> list[View]:
        """The ready followers that count, if this is their leader."""
        before = self._rendezvous.pop(view.name, "")
        self._followers[before].pop(view.name, None)
        led = self._leaders[before].pop(view.name, None)
        # A leader that has restarted has no node until it has resolved.
        rendezvous = view.node.rendezvous if view.node else before if led else ""
        if rendezvous:
            self._rendezvous[view.name] = rendezvous
            if not view.is_follower:
                self._leaders[rendezvous][view.name] = view
            elif counts and view.phase is Phase.READY:
                self._followers[rendezvous][view.name] = view
        affected = () if view.is_follower else {before, rendezvous}
        return [follower for each in affected for follower in self._followers[each].values()]

    @property
    def followers(self) -> list[View]:
        return [view for views in self._followers.values() for view in views.values()]

    def of(self, follower: View) -> View:
        """The best of the leaders that have been seen, or the follower itself if none has."""
        seen = self._leaders[self._rendezvous.get(follower.name, "")].values()
        return max(seen, key=lambda v: (v.phase is Phase.READY, v.phase.live), default=follower)
