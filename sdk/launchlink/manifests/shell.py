"""Reads the commands of a shell script, and runs none.

It follows assignments and expansions from top to bottom. Whatever only running the script could
tell, such as a command's output or the branch that is taken, becomes a marker in the text.
"""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

MAX_TEXT = 1 << 20

_MARK = "\0"  # No argument or variable can hold this.
_BREAK = "\x01"  # Stands for white space at which a word is split.
_BRANCHES = (
    "if_statement",
    "case_statement",
    "while_statement",
    "for_statement",
    "function_definition",
)
# These succeed, or the pod is broken. Any other command before `&&` may be a test.
_SUCCEED = ("cd", "echo", "exec", "mkdir", "pip", "pip3", "set", "ulimit", "uv")
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
}


class Command(NamedTuple):
    words: list[str]
    environment: dict[str, str]
    certain: bool = True
    """False inside a branch, a loop or a function."""
    unseen: bool = False
    """Something that cannot be read, such as a sourced file, may have set further variables."""


def unknown(what: str) -> str:
    """The marker for a value that cannot be read."""
    return f"{_MARK}{what.replace(_MARK, '')[:80]}{_MARK}"


def unknown_in(text: str) -> str | None:
    return text.split(_MARK)[1] if _MARK in text else None


def commands_in(command: Command) -> Iterator[Command]:
    """What this command would run, looking through `sh -c`, `exec` and `env`."""
    words, environment = list(command.words), dict(command.environment)
    while words and (words[0] in ("exec", "env", "/usr/bin/env") or re.match(r"\w+=", words[0])):
        name, equals, value = words.pop(0).partition("=")
        environment |= {name: value} if equals else {}
    shell = words and re.fullmatch(r"(.*/)?(ba|da|z|a)?sh", words[0])
    flag = next((n for n, word in enumerate(words) if re.fullmatch(r"-[a-z]*c[a-z]*", word)), 0)
    if not (shell and flag and (rest := [w for w in words[flag + 1 :] if w != "--"])):
        yield command._replace(words=words, environment=environment)
        return
    # The parser cannot take the marker's byte, so each marker becomes a variable.
    parts = rest[0].split(_MARK)
    marked = {f"__{n}": unknown(part) for n, part in enumerate(parts) if n % 2}
    text = "".join(f"${{__{n}}}" if n % 2 else part for n, part in enumerate(parts))
    root = _parse(text)
    script = _Script(environment, marked, rest[2:], command.unseen)
    for found in script.run(root, command.certain and not root.has_error):
        yield from commands_in(found)


class _Script:
    def __init__(
        self,
        environment: Mapping[str, str],
        own: Mapping[str, str],
        arguments: Sequence[str],
        unseen: bool,
    ) -> None:
        self._values: dict[str, list[str]] = {k: [v] for k, v in {**environment, **own}.items()}
        self._set_arguments(arguments)
        self._given = dict(self._values)
        self._exported = set(environment)
        self._exports_all = False
        self._unseen = unseen

    def run(self, node: Node, certain: bool) -> Iterator[Command]:
        before, text = dict(self._values), _text(node)
        if node.type == "compound_statement" and text.startswith("(("):
            self._forget(re.findall(r"[A-Za-z_]\w*", text))
        elif node.type == "command":
            yield (command := self._command(node, certain))
            self._follow_builtin(command)
        elif node.type == "variable_assignment":
            self._assign(node, certain)
        elif node.type == "unset_command":
            for name in map(_text, node.named_children):
                self._values[name] = [] if certain else [unknown(f"${name}")]
        else:
            yield from (commands := list(self._run_children(node, certain)))
            outermost = node.type == "list" and node.parent and node.parent.type != "list"
            if node.type in ("subshell", "pipeline"):
                self._values = before
            elif outermost and any(c.words and c.words[0] not in _SUCCEED for c in commands):
                self._forget_changes_since(before)

    def _run_children(self, node: Node, certain: bool) -> Iterator[Command]:
        text = _text(node)
        if node.type == "declaration_command" and re.match(r"export|\w+ -\w*x", text):
            self._exported |= {re.split(r"\+?=", _text(c))[0] for c in node.named_children}
        if node.type == "for_statement":
            self._forget(map(_text, node.named_children[:1]))
        # What follows `&&` is taken to run, unless a test comes first.
        tests = node.type == "list" and (
            _text(node.children[1]) == "||" or text.startswith(("[", "test ", "grep "))
        )
        for number, child in enumerate(node.named_children):
            sure = certain and node.type not in _BRANCHES and not (tests and number)
            yield from self.run(child, sure)

    def _command(self, node: Node, certain: bool) -> Command:
        words: list[str] = []
        environment = {k: v[0] for k, v in self._values.items() if k in self._exported and v}
        for child in (*node.named_children, *_redirects_after(node)):
            if child.type == "variable_assignment":
                environment[_text(child).partition("=")[0]] = "".join(self._value(child))
            elif child.type == "file_redirect":  # The parser puts the words after it inside it.
                for word in child.children_by_field_name("destination")[1:]:
                    words += self._words(word)
            elif child.type != "comment":
                words += self._words(child)
        return Command(words, environment, certain, self._unseen)

    def _follow_builtin(self, command: Command) -> None:
        match command.words:
            case ["source" | "." | "eval", *_]:
                self._unseen = True
                self._forget_changes_since(self._given)
            case ["read" | "let" | "mapfile" | "readarray" | "getopts", *rest] | [
                "printf",
                "-v",
                *rest,
            ]:
                self._forget(re.findall(r"[A-Za-z_]\w*", " ".join(rest)))
            case ["set", "--", *rest] if command.certain:
                self._set_arguments(rest)
            case ["set", "--", *_] | ["shift", *_]:
                self._forget([name for name in self._values if name == "@" or name.isdigit()])
            case ["set", option, *rest] if re.match(r"[-+]\w*a", option) or "allexport" in rest:
                self._exports_all = option[0] == "-"

    def _set_arguments(self, arguments: Sequence[str]) -> None:
        self._values = {name: value for name, value in self._values.items() if not name.isdigit()}
        self._values |= {"@": list(arguments), **{str(n): [a] for n, a in enumerate(arguments, 1)}}

    def _forget(self, names: Iterable[str]) -> None:
        self._values |= {name: [unknown(f"${name}")] for name in names}

    def _forget_changes_since(self, before: Mapping[str, list[str]]) -> None:
        self._forget([name for name, value in self._values.items() if before.get(name) != value])

    def _assign(self, node: Node, certain: bool) -> None:
        name, appends = _text(node.children[0]), _text(node.children[1]) == "+="
        before, value = self._values.get(name, []) if appends else [], self._value(node)
        self._exported |= {name} if self._exports_all else set()
        if not certain:
            self._values[name] = [unknown(f"${name}, which is set in a branch")]
        elif node.children[-1].type == "array":
            self._values[name] = [*before, *value]
        else:
            self._values[name] = ["".join([*before, *value])]
        if sum(map(len, self._values[name])) + len(self._values[name]) > MAX_TEXT:
            self._values[name] = [unknown(f"${name}, which is too long")]

    def _value(self, assignment: Node) -> list[str]:
        if not (value := assignment.child_by_field_name("value")):
            return [""]
        if value.type == "array":
            items = (item for item in value.named_children if item.type != "comment")
            return [word for item in items for word in self._words(item)]
        return [self._expand(value, quoted=True).replace(_BREAK, " ")]

    def _words(self, node: Node) -> list[str]:
        text = self._expand(node, quoted=False)
        is_empty_text = not text and _text(node)[:1] in "\"'" and "@" not in _text(node)
        return [""] if is_empty_text else [word for word in text.split(_BREAK) if word]

    def _expand(self, node: Node, quoted: bool) -> str:
        text = _text(node)
        match node.type:
            case "word" | "number":
                return re.sub(r"\\(.)", r"\1", text.replace("\\\n", ""))
            case "raw_string":
                return unknown("a quoted value") if "${__" in text else text[1:-1]
            case "string" | "concatenation" | "command_name":
                return "".join(self._parts(node, quoted or node.type == "string"))
            case "simple_expansion" | "expansion":
                items = self._variable(node)
                split = items if quoted or unknown_in("".join(items)) else " ".join(items).split()
                return _BREAK.join(split)
            case "arithmetic_expansion" | "command_substitution" if text.startswith("$(("):
                return self._arithmetic(text[3:-2])
        first = text.split()[0]  # The rest may be a secret.
        return unknown(f"{first} ..." if " " in text else first)

    def _parts(self, node: Node, quoted: bool) -> Iterator[str]:
        """It goes by offsets, since the parser leaves some white space out of the children."""
        in_quotes, whole = node.type == "string", node.text or b""
        at = int(in_quotes)
        for child in (c for c in node.named_children if c.type != "string_content"):
            start = child.start_byte - node.start_byte
            start += len(own := child.text or b"") - len(own.lstrip())
            yield _unescaped(whole[at:start].decode())
            yield self._expand(child, quoted)
            at = child.end_byte - node.start_byte
        yield _unescaped(whole[at : len(whole) - in_quotes].decode())

    def _variable(self, node: Node) -> list[str]:
        text = _text(node).strip()
        if not (
            form := re.fullmatch(
                r"\$\{?([\w@*]+)(?:\[[@*]\])?(?:(:?[-=?+])(.*))?\}?", text.removesuffix("}"), re.S
            )
        ):
            return [unknown(text)]
        name, how = form[1].replace("*", "@"), form[2] or ""
        value = self._values.get(name)
        is_set = bool(value) and (":" not in how or any(value or ()))
        if value is None and (self._unseen or not how):  # The image may set it.
            return [unknown(f"${name}")]
        if how.endswith(("-", "=") if not is_set else "+"):
            if is_set and unknown_in("".join(value or ())):
                return [unknown(text)]
            other = [self._in_quotes(form[3].strip('"'))]
            if how.endswith("="):
                self._values[name] = other
            return other
        return [] if how.endswith("+") else value or []

    def _arithmetic(self, text: str) -> str:
        def evaluate(node: Any) -> int:
            if isinstance(node, ast.BinOp):
                return _OPERATORS[type(node.op)](evaluate(node.left), evaluate(node.right))
            return int(self._values[node.id][0] if isinstance(node, ast.Name) else node.value)

        try:
            return str(evaluate(ast.parse(self._in_quotes(text).strip(), mode="eval").body))
        except (ArithmeticError, AttributeError, LookupError, SyntaxError, TypeError, ValueError):
            return unknown(f"$(({text}))")

    def _in_quotes(self, text: str) -> str:
        root = _parse(f'value="{text}"')
        simple = not root.has_error and [c.type for c in root.children] == ["variable_assignment"]
        return self._value(root.children[0])[0] if simple else unknown(text)


def _redirects_after(command: Node) -> list[Node]:
    """The parser hangs them on the list or pipeline that ends with the command."""
    node = command
    while node.parent and node.parent.type in ("list", "pipeline") and not node.next_named_sibling:
        node = node.parent
    if not (node.parent and node.parent.type == "redirected_statement"):
        return []
    return [child for child in node.parent.named_children if child.type == "file_redirect"]


def _parse(text: str) -> Node:
    return Parser(Language(tree_sitter_bash.language())).parse(text.encode()).root_node


def _text(node: Node) -> str:
    return (node.text or b"").decode()


def _unescaped(text: str) -> str:
    return re.sub(r'\\([$`"\\])', r"\1", text.replace("\\\n", ""))
