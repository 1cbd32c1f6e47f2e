from launchlink.model.hints import nearest

__all__ = ["nearest"]
