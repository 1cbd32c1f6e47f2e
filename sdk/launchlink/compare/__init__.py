"""What differs between views, and what is wrong with a fleet of them."""

from launchlink.compare.checks import check
from launchlink.compare.differences import Difference, Side, diff
from launchlink.model.findings import Finding
from launchlink.model.view_json import view_from_json
from launchlink.support.rules import Rules

__all__ = ["Difference", "Finding", "Rules", "Side", "check", "diff", "view_from_json"]
