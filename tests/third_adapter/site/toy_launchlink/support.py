from launchlink.adapters import Answer, Endpoint, Facts, Rules, Support


class ToyRules(Rules):
    per_process_fields = r"port"


def read(document):
    return Answer(document["toy"], document["config"], Facts()) if "toy" in document else None


SUPPORT = Support(rules=ToyRules(), endpoint=Endpoint("/info", "TOY_KEY", read))
