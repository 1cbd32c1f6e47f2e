"""Which fields the plugin sets on the raw record, for any version that SGLang may report."""

import pytest

from launchlink.adapters.sglang.raw_reads import RAW_READS, raw_reads_of

FIELDS = frozenset({"page_size"}).union(*RAW_READS.values())


@pytest.mark.parametrize(
    ("version", "like"),
    [
        *((version, [version]) for version in RAW_READS),
        ("0.5.21.post1", ["0.5.21"]),
        ("0.5.21.post2.dev7+g1a2b3c", ["0.5.21"]),
        ("0.5.21+cu130.dev", ["0.5.21"]),
        ("0.5.24", ["0.5.23"]),
        ("0.5.100", ["0.5.23"]),
        ("1.0.2", ["1.0.1"]),
        ("1.0.2.dev3+g1a2b3c", ["1.0.1"]),
        ("0.5.22.dev3+g1a2b3c", ["0.5.21", "0.5.22"]),
        ("0.5.22rc1", ["0.5.21", "0.5.22"]),
    ],
)
def test_a_patch_release_acts_like_its_predecessor(version, like):
    assert raw_reads_of(version, FIELDS) == set().union(*(RAW_READS[known] for known in like))


@pytest.mark.parametrize("version", ["1.1.0", "2.0", "1.0.0", "0.0.0.dev0", "unknown", ""])
def test_with_no_predecessor_in_its_series_any_field_may_be_read(version):
    assert raw_reads_of(version, FIELDS) == FIELDS
