import pytest

from tests.support.racing import run_races


@pytest.mark.parametrize("count", [60, pytest.param(500, marks=pytest.mark.slow)])
@pytest.mark.timeout(600)
async def test_no_racing_write_is_lost_or_misreported(sandbox, folder, count):
    count //= 3 if sandbox == "mirror" else 1
    tally = await run_races(folder, count, seed=1)
    assert {is_applied for _, is_applied in tally} == {True, False}
