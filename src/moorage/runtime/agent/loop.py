"""The turn loop.

It keeps no state of its own. Each pass looks at what the log says and does the one thing that is
due, so a turn goes on in the same way after an approval, a restart or a crash.
"""

import asyncio
from dataclasses import dataclass

from moorage.core import events
from moorage.core.errors import ContextTooLongError, MoorageError, UsageError
from moorage.core.model import ModelAdapter, ModelRequest, ToolCall
from moorage.core.settings import Limits
from moorage.runtime.agent import prompt
from moorage.runtime.agent.bash_tool import BASH, read_call
from moorage.runtime.agent.compaction import compact, is_nearly_full
from moorage.runtime.agent.model_call import record_decision
from moorage.runtime.cancellation import CancelToken
from moorage.runtime.log import tool_results
from moorage.runtime.log.conversation import Conversation
from moorage.runtime.log.recorder import Recorder
from moorage.runtime.transaction.jobs import Jobs
from moorage.runtime.transaction.manager import Transactions

_REFUSALS_IN_A_ROW = 4
_COMPACTIONS_PER_DECISION = 6


class LimitError(MoorageError):
    code = "limit"


@dataclass
class Agent:
    recorder: Recorder
    conversation: Conversation
    model: ModelAdapter
    transactions: Transactions
    jobs: Jobs
    limits: Limits
    token: CancelToken
    session_lock: asyncio.Lock
    briefing: str = ""

    async def advance(self) -> None:
        """Go on until the turn is complete or waits for approval."""
        progress = self.recorder.progress
        mode, scope = self.recorder.mode, await self.transactions.ready_scope(self.recorder)
        context = prompt.folder_context(self.recorder.store.roots, mode, scope)
        context += self.briefing and f"\n{self.briefing}"
        while progress.approval is None:
            if progress.execution:
                news = await self.jobs.news(self.recorder.session)
                await self.recorder.record(tool_results.answer(progress.execution, mode, news))
            elif progress.unanswered:
                await self._run(progress.unanswered[0])
            elif queued := await self.recorder.queued_messages():
                await self.recorder.record(events.MessageDelivered(queued))
            elif progress.needs_decision:
                await self._decide(context)
            elif await self._complete():
                return

    async def _run(self, call: ToolCall) -> None:
        try:
            command = read_call(call, self.limits)
        except UsageError as error:
            await self.recorder.record(tool_results.refusal(call.id, str(error)))
        else:
            await self.recorder.record(command.intent())
            await self.transactions.run(self.recorder, command, self.token)

    async def _decide(self, context: str) -> None:
        self._check_limits()
        request = await self._request(context)
        if is_nearly_full(request, self.model) and await self._compact():
            request = await self._request(context)
        for tries_left in reversed(range(_COMPACTIONS_PER_DECISION)):
            try:
                used_ids = self.conversation.call_ids
                await record_decision(self.recorder, self.model, request, used_ids, self.token)
                return
            except ContextTooLongError:
                if not (tries_left and await self._compact()):
                    raise
                request = await self._request(context)

    async def _request(self, context: str) -> ModelRequest:
        await self.conversation.catch_up(self.recorder.store)
        return ModelRequest(prompt.INSTRUCTIONS, self.conversation.messages, (BASH,), context)

    async def _compact(self) -> bool:
        with self.token.stoppable():
            compaction, usage = await compact(self.conversation, self.model)
        spent = events.UsageReported(usage, self.recorder.progress.usage + usage)
        await self.recorder.record(spent, *filter(None, [compaction]))
        return compaction is not None

    async def _complete(self) -> bool:
        # The locks keep a message from slipping in between this look and the end of the turn.
        async with self.recorder.lease.held(within_turn=True), self.session_lock:
            if await self.recorder.queued_messages():
                return False
            await self.recorder.record(events.TurnCompleted())
            return True

    def _check_limits(self) -> None:
        progress, usage = self.recorder.progress, self.recorder.progress.usage
        remedy = "Send another message to go on, or raise limits.{} in the settings."
        if progress.decisions >= self.limits.steps:
            cause = f"The turn reached its limit of {self.limits.steps:,} steps."
            raise LimitError(cause, remedy.format("steps"))
        if usage.input_tokens - usage.cached_tokens + usage.output_tokens >= self.limits.tokens:
            cause = f"The turn reached its limit of {self.limits.tokens:,} tokens."
            raise LimitError(cause, remedy.format("tokens"))
        if progress.refusals_in_a_row >= _REFUSALS_IN_A_ROW:
            cause = f"The model made {progress.refusals_in_a_row} malformed tool calls in a row."
            raise LimitError(cause, "Try again, or choose a model that handles tools better.")
