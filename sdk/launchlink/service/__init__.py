"""The service, to run as `launchlink serve` or inside a program of your own."""

from launchlink.service.security.listeners import Security
from launchlink.service.server import Service
from launchlink.service.thread import ServiceThread

__all__ = ["Security", "Service", "ServiceThread"]
