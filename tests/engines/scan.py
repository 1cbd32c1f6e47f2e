"""Finds the fields that an SGLang source tree reads off its raw record."""

import ast
from collections import defaultdict

# Functions whose second argument names a field of the record in the first.
BY_NAME = {"getattr", "hasattr", "caller_supplied"}


def raw_reads(package):
    """Each attribute that is read, with one place. It follows the record into callees."""
    functions, work = defaultdict(list), []
    serving = (path for part in ("srt", "kernels") for path in (package / part).rglob("*.py"))
    for path in [*serving, package / "launch_server.py"]:
        source = path.read_text()
        if "server_args" not in source and "cfg" not in source:
            continue
        for owner in ast.parse(source).body:
            in_class = isinstance(owner, ast.ClassDef)
            for node in owner.body if in_class else [owner]:
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                    name = owner.name if node.name == "__init__" else node.name
                    functions[name].append((path, node))
                    is_method = in_class and owner.name == "ServerArgs"
                    work.append((path, node, "self" if is_method else None))

    found, seen = {}, set(work)
    while work:
        path, function, alias = work.pop()
        for field, callee, parameter in uses(function, {alias}):
            if field:
                found.setdefault(field, f"{path.name}:{function.name}")
            for home, target in functions.get(callee, ()):
                names = [a.arg for a in target.args.args if a.arg not in ("self", "cls")]
                name = dict(enumerate(names)).get(parameter, parameter)
                if name != "server_args" and (step := (home, target, name)) not in seen:
                    seen.add(step)
                    work.append(step)
    return found


def uses(function, aliases):
    """(field, None, None) for each read, and (None, callee, parameter) for each handing on."""

    def is_record(node):
        if isinstance(node, ast.Call):
            return last_name(node.func) == "get_server_args"
        named = last_name(node) == "server_args" or last_name(node).endswith("_server_args")
        return named or (isinstance(node, ast.Name) and node.id in aliases)

    for node in ast.walk(function):
        if isinstance(node, ast.Assign) and is_record(node.value):
            aliases.update(target.id for target in node.targets if isinstance(target, ast.Name))
        elif isinstance(node, ast.Attribute) and is_record(node.value):
            yield node.attr, None, None
        elif isinstance(node, ast.Call):
            callee = last_name(node.func)
            if callee in BY_NAME and is_record(node.args[0]):
                yield literal(node.args[1]), None, None
            elif callee == "get" and node.args and "_raw_input" in ast.dump(node.func):
                yield literal(node.args[0]), None, None
            for parameter, value in [
                *enumerate(node.args),
                *((k.arg, k.value) for k in node.keywords),
            ]:
                if is_record(value):
                    yield None, callee, parameter


def last_name(node):
    return getattr(node, "id", None) or getattr(node, "attr", "")


def literal(node):
    return node.value if isinstance(node, ast.Constant) else None
