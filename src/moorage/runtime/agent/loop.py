"""The turn loop.

It keeps no state of its own. Each pass looks at what the log says and does the one thing that is
due, so a turn goes on in the same way after an approval, a restart or a crash.
"""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from moorage.core import events
from moorage.core.errors import ContextTooLongError, InvalidReplyError, MoorageError, UsageError
from moorage.core.images import images_of, without_images
from moorage.core.model import Message, ModelAdapter, ModelRequest, ToolCall, ToolResult, Usage
from moorage.core.settings import Limits, Settings
from moorage.core.text import dollars, valid_text
from moorage.runtime.agent import prompt
from moorage.runtime.agent.bash_tool import BASH, read_call
from moorage.runtime.agent.compaction import compact, conversation_size, prompt_size, room_for
from moorage.runtime.agent.guides import Project, subfolder_guides
from moorage.runtime.agent.model_call import record_decision
from moorage.runtime.agent.skills import find_skills, skills_prompt
from moorage.runtime.cancellation import CancelToken
from moorage.runtime.log import tool_results
from moorage.runtime.log.conversation import Conversation
from moorage.runtime.log.recorder import Recorder
from moorage.runtime.log.turn_state import Execution
from moorage.runtime.transaction.jobs import Jobs
from moorage.runtime.transaction.manager import Transactions

_REFUSALS_IN_A_ROW = 4
_COMPACTIONS_PER_DECISION = 6
_LARGEST_TOKEN_SCALE = 3.0


class LimitError(MoorageError):
    code = "limit"


@dataclass
class Agent:
    recorder: Recorder
    conversation: Conversation
    model: ModelAdapter
    transactions: Transactions
    jobs: Jobs
    settings: Settings
    token: CancelToken
    session_lock: asyncio.Lock
    briefing: str = ""
    home: Path | None = None
    skill_folders: Sequence[Path] = ()

    @property
    def limits(self) -> Limits:
        return self.settings.limits

    async def advance(self) -> None:
        """Go on until the turn is complete or waits for approval."""
        progress = self.recorder.progress
        project = Project(
            self.recorder.store.roots, await self.transactions.ready_scope(self.recorder)
        )
        blank = self._blank_request(project)
        while progress.approval is None:
            if progress.execution:
                await self._answer(progress.execution, project)
            elif progress.unanswered:
                await self._run(progress.unanswered[0])
            elif queued := await self.recorder.queued_messages():
                await self.recorder.record(events.MessageDelivered(queued))
            elif progress.needs_decision:
                await self._decide(blank)
            elif await self._complete():
                return

    def _blank_request(self, project: Project) -> ModelRequest:
        """All of a request but its messages."""
        # Skills go with the instructions, which a model that is too small for them replaces.
        instructions = [
            prompt.INSTRUCTIONS,
            skills_prompt(find_skills(project, self.skill_folders)),
        ]
        place = prompt.folder_context(project.roots, self.recorder.mode, project.scope, self.home)
        return ModelRequest(
            instructions="\n\n".join(filter(None, instructions)),
            messages=(),
            tools=(BASH,),
            context="\n".join(filter(None, [place, self.briefing])),
            effort=self.settings.reasoning_effort,
            can_restart=True,
        )

    async def _answer(self, execution: Execution, project: Project) -> None:
        news = [*await self.jobs.news(self.recorder.session)]
        directory = await self.transactions.working_directory(self.recorder)
        if guides := subfolder_guides(project, execution, directory):
            await self.conversation.catch_up(self.recorder.store)
            told = [m.content for m in self.conversation.messages if isinstance(m, ToolResult)]
            new = (heading for heading in guides if not any(heading in each for each in told))
            news += [f"{heading}\n{guides[heading]}" for heading in new]
        await self.recorder.record(tool_results.answer(execution, self.recorder.mode, news))

    async def _run(self, call: ToolCall) -> None:
        try:
            command = read_call(call, self.limits)
        except UsageError as error:
            await self.recorder.record(tool_results.refusal(call.id, str(error)))
        else:
            await self.recorder.record(command.intent())
            await self.transactions.run(self.recorder, command, self.token)

    async def _decide(self, blank: ModelRequest) -> None:
        self._check_limits()
        await self.conversation.catch_up(self.recorder.store)
        if (room := self._room(blank)) and conversation_size(self.conversation) > room:
            await self._compact(blank)
        for tries_left in reversed(range(_COMPACTIONS_PER_DECISION)):
            try:
                await self._ask_model(blank)
                return
            except InvalidReplyError as error:
                report = events.ErrorReported(events.INVALID_REPLY, valid_text(str(error)))
                await self.recorder.record(report)
                return
            except ContextTooLongError:
                if not (tries_left and await self._compact(blank)):
                    raise

    async def _ask_model(self, blank: ModelRequest) -> None:
        conversation, recorder = self.conversation, self.recorder
        await conversation.catch_up(recorder.store)
        request = replace(blank, messages=await self._visible(conversation.messages))
        estimate = prompt_size(blank) + conversation_size(conversation)
        is_first = recorder.progress.decisions == 0
        usage = await record_decision(
            recorder, self.model, request, conversation.call_ids, self.token
        )
        conversation.token_scale = min(max(usage.input_tokens / estimate, 1), _LARGEST_TOKEN_SCALE)
        if is_first:
            await self._warn_if_cost_is_unknown(usage)

    async def _visible(self, messages: tuple[Message, ...]) -> tuple[Message, ...]:
        if getattr(self.model, "takes_images", False) or not any(map(images_of, messages)):
            return messages
        if images_of(messages[-1]):
            notice = f"{self.model.name} takes no images, so it is only told that there was one."
            await self.recorder.record(events.ErrorReported("no_images", notice))
        return tuple(without_images(each, "this model takes no images") for each in messages)

    async def _warn_if_cost_is_unknown(self, usage: Usage) -> None:
        if usage.cost is None and self.limits.cost < math.inf:
            notice = f"The price of {self.model.name} is unknown, so limits.cost cannot stop it."
            await self.recorder.record(events.ErrorReported("unknown_price", notice))

    def _room(self, blank: ModelRequest) -> int | None:
        window = self.settings.context_window or self.model.context_window
        return room_for(self.conversation, blank, window)

    async def _compact(self, blank: ModelRequest) -> bool:
        with self.token.stoppable():
            compaction, usage = await compact(self.conversation, self.model, self._room(blank))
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
        if (usage.cost or 0) >= self.limits.cost:
            cause = f"The turn reached its limit of {dollars(self.limits.cost)}."
            raise LimitError(cause, remedy.format("cost"))
        if progress.refusals_in_a_row >= _REFUSALS_IN_A_ROW:
            cause = f"The model made {progress.refusals_in_a_row} malformed tool calls in a row."
            raise LimitError(cause, "Try again, or choose a model that handles tools better.")
