import pytest

from moorage.core.effects import FOLDER, Entry, Step, changes_of
from moorage.gateways.api.listings import Listings


def new_files(count):
    entry = Entry("file", 0o644, digest="0" * 64)
    return changes_of(Step(FOLDER, b"%d" % n, None, entry) for n in range(count))


@pytest.mark.parametrize(
    "sizes", [[1] * 501, pytest.param([1, 100_000, 200_000], marks=pytest.mark.slow)]
)
async def test_only_the_oldest_listing_is_forgotten_just_past_a_limit(sizes):
    listings = Listings()
    made = [await listings.of(n, new_files(size)) for n, size in enumerate(sizes)]
    assert [listings.at(n, each.version) for n, each in enumerate(made)] == [None, *made[1:]]
