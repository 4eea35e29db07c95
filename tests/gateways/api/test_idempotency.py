import pytest
from starlette.responses import Response

from moorage.gateways.api.idempotency import Replies


@pytest.mark.parametrize(("count", "size"), [(5001, 1), (33, 1 << 20)])
async def test_only_the_oldest_reply_is_forgotten_past_a_limit(count, size):
    replies, runs = Replies(), []

    async def ask(key):
        async def respond():
            runs.append(key)
            return Response(bytes(size))

        await replies.once(key, "same", respond)

    for key in (*range(count), 1, 0):
        await ask(key)
    assert runs == [*range(count), 0]
