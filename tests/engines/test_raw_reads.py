from launchlink.adapters.sglang.raw_reads import RAW_READS
from tests.engines import harness
from tests.engines.scan import raw_reads


def test_the_table_lists_each_field_that_is_read_off_the_record(version, models, without_plugin):
    fields = without_plugin("h100", ["--model-path", models["llama"]])["fields"]
    found = raw_reads(harness.package(version) / "sglang")
    read = {key: where for key, where in found.items() if key in fields}
    assert {key: read[key] for key in read.keys() - RAW_READS[version]} == {}
    assert RAW_READS[version] == read.keys()
