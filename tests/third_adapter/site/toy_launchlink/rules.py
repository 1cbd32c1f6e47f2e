from launchlink.compare import Rules


class ToyRules(Rules):
    per_process_fields = r"port"


RULES = ToyRules()
