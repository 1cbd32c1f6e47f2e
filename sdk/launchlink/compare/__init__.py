"""What differs between views, and what is wrong with a fleet of them."""

from launchlink.compare.checks import check
from launchlink.compare.differences import Difference, Side, diff
from launchlink.compare.findings import Finding
from launchlink.compare.rules import Rules
from launchlink.model.view_json import view_from_json

__all__ = ["Difference", "Finding", "Rules", "Side", "check", "diff", "view_from_json"]
