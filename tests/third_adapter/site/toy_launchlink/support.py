from launchlink.adapters import Rules, Support


class ToyRules(Rules):
    per_process_fields = r"port"


SUPPORT = Support(rules=ToyRules())
