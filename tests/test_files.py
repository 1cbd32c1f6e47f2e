"""Declaration files, as people really save them."""

import io
import json

import pytest

from launchlink import Declaration, InvalidInput
from launchlink.cli.files import read_declarations
from launchlink.model.schema import FieldSpec
from tests.commands import as_json, launchlink

CLEAN = """\
source: planner
features: [snapshot, fpm]
require:
  page_size: 64
  enable_metrics: true
prefer:
  weight_version: "1.10"
"""
DOCUMENT = {
    "source": "planner",
    "features": {"snapshot": True, "forward_pass_metrics": {}, "gms": False},
    "require": {"page_size": 64, "enable_metrics": True},
    "prefer": {"weight_version": "1.10"},
}


def read(content):
    file = read_declarations(
        io.BytesIO(content.encode() if isinstance(content, str) else content), "f"
    )
    return Declaration.of("a", file.source or "none", file.wants)


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", " \t\n"),
        CLEAN.replace("e: 64", "e:\t64"),
        "# Décodage\n---\n" + CLEAN.replace("64", "64  # tokens").rstrip(),
        CLEAN.replace("page_size", "page-size"),
        CLEAN.replace("page_size", "--page-size"),
        CLEAN.replace("64", "'64'"),
        CLEAN.replace('"1.10"', "1.10"),
        CLEAN.replace("[snapshot, fpm]", "\n- forward-pass-metrics\n- snapshot"),
        json.dumps(DOCUMENT),
        json.dumps(DOCUMENT, indent="\t"),
        json.dumps(DOCUMENT).replace('"1.10"', "1.10"),
    ],
)
def test_each_spelling_gives_what_the_clean_file_gives(content):
    assert read(content) == read(CLEAN)
    assert read(content).to_json() == {
        "declared_at": None,
        "name": "a",
        **DOCUMENT,
        "features": {"forward_pass_metrics": {"worker_id": ""}, "snapshot": {}},
    }


def test_a_capitalised_switch_lists_alike_and_keeps_its_spelling_for_a_text_field():
    declared = read(CLEAN.replace("true", "True"))
    assert declared.to_json() == read(CLEAN).to_json()
    value = declared.require["enable_metrics"]
    assert [FieldSpec("", kind).accept(value) for kind in (bool, str)] == [True, "True"]


@pytest.mark.parametrize(
    ("written", "annotation", "value"),
    [
        ("no", str, "no"),
        ("no", bool, False),
        ("1.10", float, 1.1),
        ("007", str, "007"),
        ("010", int, 10),
        ("1e3", float, 1000.0),
        ("12:30", str, "12:30"),
        ("2026-01-02", str, "2026-01-02"),
        ("~", str | None, None),
        ("'null'", str | None, "null"),
        ('""', str, ""),
        ('"\\ud83d\\ude00"', str, "😀"),
        ("[1, 2]", list[int], [1, 2]),
        ("['1', 2.0]", list[int], [1, 2]),
        ("64.0", int, 64),
        ('["1.10", a, ""]', list[str], ["1.10", "a", ""]),
        ("{publisher: zmq, hwm: 10}", str, '{"publisher": "zmq", "hwm": 10}'),
    ],
)
def test_nothing_is_retyped_before_the_fields_type_is_known(written, annotation, value):
    declared = read(f"require:\n  x: {written}\n").require["x"]
    assert repr(FieldSpec("all", annotation).accept(declared)) == repr(value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "require:\n  page_size: 1\n  page-size: 2",
            "line 3: page_size is given twice, first on line 2",
        ),
        ('{"require": {},\n"require": {}}', "line 2: require is given twice"),
        ("require: {x: 1}\nprefer: {x: 1}", "line 2: x is both required and preferred"),
        ("source: a\nrequires: {}", "line 2: unknown key 'requires'; did you mean require"),
        ("features:\n- snapshots", "line 2: unknown feature 'snapshots'; did you mean snapshot"),
        ("features:\n  fpm: {worker: 1}", "line 2: unknown option 'worker'"),
        ("features:\n  fpm:", "line 2: a feature takes true, false"),
        ("require:\n  x:\n", "line 2: the value is missing"),
        ("require:\n  x: [a, no]", 'line 2: no is ambiguous here: write false or "no"'),
        ("require:\n  x: [1.10]", "line 2: 1.10 is ambiguous"),
        ("{require: {x: {country: no}}}", "line 1: no is ambiguous"),
        ('require:\n  x: "\\UFFFFFFFF"', "line 2: an escape"),
        ("require:\n- x=1", "line 2: expected a map"),
        ("require:\n\tx: 1", "line 2: .*found character"),
        ("require:\n  api_key: S3CRET", "line 2: api_key holds a secret"),
        ("require:\n  api_key: 'S3CRET", "line 2"),
        ("require:\n  x: !!python/name:os.system ''", "line 2: aliases, tags"),
        ("require: &a {}\nprefer: *a", "line 2: aliases"),
        ("require: {x: " + "[" * 5000, "line 1: .*16 levels"),
        ("source: a\n---\nsource: b", "line 2"),
        ("source: null", "line 1: the source is missing"),
        ("source: a b", "line 1: bad source"),
        ('[{"name": "a"},\n]', "line 2: not JSON"),
        ('{"name": "a"}\n{"name": "b",}', "line 2: not JSON"),
        (
            '[{"source": "s", "features": {}, "require": {}, "prefer": {}}, {"name": "a"}]',
            "'name' is missing",
        ),
        ("# nothing\n", "is empty"),
        (b"source: caf\xe9", "not UTF-8"),
        ("#" * 300_000, "at most 256 KiB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_could_be_misread_is_an_error_with_its_line(content, message):
    with pytest.raises(InvalidInput, match=message) as refusal:
        read(content)
    assert "S3CRET" not in str(refusal.value)


def test_a_file_joins_the_flags_and_may_come_from_standard_input(client, folder):
    declared = as_json("declare", "a", "-f", "-", "--prefer", "tp_size=2", input=CLEAN)
    assert (declared["source"], declared["prefer"]) == (
        "planner",
        {"weight_version": "1.10", "tp_size": 2},
    )
    (folder / "bad.yaml").write_text(CLEAN + "requires: {}\n")
    assert (
        "bad.yaml, line 8" in launchlink("declare", "b", "-f", folder / "bad.yaml", status=2).stderr
    )
    assert [declaration.name for declaration in client.declarations()] == ["a"]


def test_what_the_first_release_read_and_libyaml_refuses():
    declared = read("features: [\n\tfpm,\n\tsnapshot\n\t]\nprefer: {a:[1]}")
    assert (len(declared.features), declared.to_json()["prefer"]) == (2, {"a": [1]})
