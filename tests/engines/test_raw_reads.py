import subprocess
import sys

import pytest

from launchlink.adapters.sglang.raw_reads import RAW_READS
from tests.engines import harness, releases
from tests.engines.scan import raw_reads

FIELDS = "from sglang.srt.server_args import ServerArgs; print(*ServerArgs.__struct_fields__)"


@pytest.mark.parametrize("release", releases.supported("sglang"))
def test_the_table_lists_each_field_that_is_read_off_the_record(release, folder):
    env = harness.environment(release, folder)
    fields = subprocess.check_output([sys.executable, "-c", FIELDS], env=env, text=True).split()
    found = raw_reads(harness.package(release) / "sglang")
    read = {key: where for key, where in found.items() if key in fields}
    listed = RAW_READS.get(release, set())
    assert {key: read[key] for key in read.keys() - listed} == {}
    assert listed == read.keys()
