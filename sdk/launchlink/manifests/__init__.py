"""The engines in Kubernetes YAML, as jobs to plan. It needs the extra `manifests`."""

from launchlink.manifests.fleet import read_fleet
from launchlink.manifests.jobs import Unread, read_manifest

__all__ = ["Unread", "read_fleet", "read_manifest"]
