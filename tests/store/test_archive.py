"""The tar reader alone. `test_transfer` has whole workspaces."""

import io

import pytest

from moorage.store.transfer.archive import ArchiveReader, write_archive
from moorage.store.transfer.members import HEADER, Member
from tests.store.test_transfer import METER


@pytest.mark.parametrize("field", [b"\xff" * 8, b"\x80" + b"\x7f" * 7, b"-000001\0"])
def test_a_mode_that_no_file_can_have_is_damage(field):
    write_archive([Member(HEADER)], file := io.BytesIO(), METER)
    data = bytearray(file.getvalue())
    data[100:108], data[148:156] = field, b" " * 8
    data[148:155] = b"%06o\0" % sum(data[:512])
    with pytest.raises(ValueError, match="a header is damaged"):
        next(iter(ArchiveReader(io.BytesIO(data), METER)))
