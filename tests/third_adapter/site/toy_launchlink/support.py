from launchlink.compare import Rules
from launchlink.support.record import Support


class ToyRules(Rules):
    per_process_fields = r"port"


SUPPORT = Support(rules=ToyRules())
