"""A2A's operations, each a call of a service."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any

from a2a.server.context import ServerCallContext
from a2a.server.request_handlers.request_handler import RequestHandler
from a2a.types import a2a_pb2 as pb
from a2a.utils import errors

from taskward.a2a import cards, replies, requests, required
from taskward.a2a.incoming import IncomingRequest
from taskward.domain.fields import PageRequest
from taskward.domain.refusals import Refusal, invalid
from taskward.domain.tasks.conversations import Conversation, waits_for_caller
from taskward.services.identity import agents
from taskward.services.tasks import conversations
from taskward.web.waiting.conversations import follow_conversation, wait_for_pause
from taskward.wire import BROADCAST, Code, Kind

_ERRORS: dict[int, type[errors.A2AError]] = {
    404: errors.TaskNotFoundError,
    409: errors.UnsupportedOperationError,
    422: errors.InvalidParamsError,
}


@contextmanager
def _serving(
    context: ServerCallContext, params: Any = None, conflict: type[errors.A2AError] | None = None
) -> Iterator[IncomingRequest]:
    """Checks the parameters, and turns whatever goes wrong into an error that is safe to show."""
    incoming: IncomingRequest = context.state["incoming"]
    incoming.reached = True
    try:
        if params is not None:
            required.check(params)
        yield incoming
    except errors.A2AError:
        incoming.explained = True
        raise
    except Exception as error:
        incoming.explained = True
        if isinstance(error, Refusal) and (status := error.code.status) in _ERRORS:
            kind = conflict if conflict and status == 409 else _ERRORS[status]
            raise kind(error.detail, {"code": error.code.value}) from None
        incoming.failure = error
        raise errors.InternalError("The server could not go on. Subscribe to the task again.") from None


class Handler(RequestHandler):
    async def on_message_send(self, params: pb.SendMessageRequest, context: ServerCallContext) -> pb.Task:
        with _serving(context, params) as incoming:
            length = requests.history_length(
                params.configuration, incoming.raw("configuration", "historyLength")
            )
            conversation = await self._accept(params, incoming)
            if not params.configuration.return_immediately and not waits_for_caller(conversation.head.state):
                http = incoming.http
                conversation = await incoming.wait_for(
                    wait_for_pause, http.runtime, http.caller, conversation
                )
            return replies.task(conversation, incoming.server_url, length)

    async def on_message_send_stream(
        self, params: pb.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[pb.Task | replies.Update]:
        with _serving(context, params) as incoming:
            length = requests.history_length(
                params.configuration, incoming.raw("configuration", "historyLength")
            )
            conversation = await self._accept(params, incoming)
            yield replies.task(conversation, incoming.server_url, length)
            if not waits_for_caller(conversation.head.state):
                async with aclosing(self._updates(incoming, conversation, until_asked=True)) as updates:
                    async for update in updates:
                        yield update

    async def on_subscribe_to_task(
        self, params: pb.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[pb.Task | replies.Update]:
        with _serving(context, params) as incoming:
            conversation = await self._read(incoming, params.id)
            if not conversation.head.state.live:
                raise Refusal(
                    Code.INVALID_TRANSITION, f"The task is {conversation.head.state}. Get it, for its result."
                )
            yield replies.task(conversation, incoming.server_url)
            async with aclosing(self._updates(incoming, conversation, until_asked=False)) as updates:
                async for update in updates:
                    yield update

    async def on_get_task(self, params: pb.GetTaskRequest, context: ServerCallContext) -> pb.Task:
        with _serving(context, params) as incoming:
            length = requests.history_length(params, incoming.raw("historyLength"))
            return replies.task(await self._read(incoming, params.id), incoming.server_url, length)

    async def on_list_tasks(
        self, params: pb.ListTasksRequest, context: ServerCallContext
    ) -> pb.ListTasksResponse:
        with _serving(context, params) as incoming:
            request, length = requests.page(params, incoming), requests.history_length(params)
            if params.status == pb.TASK_STATE_AUTH_REQUIRED:
                return pb.ListTasksResponse(page_size=request.limit)
            with_steps = length != 0
            page, total = await incoming.run(conversations.list_latest, request, with_steps)
            return pb.ListTasksResponse(
                tasks=[
                    replies.task(conversation, incoming.server_url, length, params.include_artifacts)
                    for conversation in page.items
                ],
                next_page_token=page.next_cursor or "",
                page_size=request.limit,
                total_size=total,
            )

    async def on_cancel_task(self, params: pb.CancelTaskRequest, context: ServerCallContext) -> pb.Task:
        with _serving(context, params, conflict=errors.TaskNotCancelableError) as incoming:
            return replies.task(await incoming.run(conversations.cancel, params.id), incoming.server_url)

    async def on_create_task_push_notification_config(
        self, params: pb.TaskPushNotificationConfig, context: ServerCallContext
    ) -> pb.TaskPushNotificationConfig:
        with _serving(context, params) as incoming:
            target = await incoming.run(
                conversations.put_target, params.task_id, requests.target(params, incoming)
            )
            return replies.push_config(target, params.task_id)

    async def on_get_task_push_notification_config(
        self, params: pb.GetTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> pb.TaskPushNotificationConfig:
        # A 0.3 client may omit the config's id, so the required fields are not checked.
        with _serving(context, None if context.state["incoming"].legacy else params) as incoming:
            target = await incoming.run(conversations.get_target, params.task_id, params.id)
            return replies.push_config(target, params.task_id)

    async def on_list_task_push_notification_configs(
        self, params: pb.ListTaskPushNotificationConfigsRequest, context: ServerCallContext
    ) -> pb.ListTaskPushNotificationConfigsResponse:
        with _serving(context, params) as incoming:
            if params.page_token:
                raise invalid("pageToken", "is not one that this server gave; leave it out")
            targets = await incoming.run(conversations.list_targets, params.task_id)
            configs = [replies.push_config(target, params.task_id) for target in targets]
            return pb.ListTaskPushNotificationConfigsResponse(configs=configs)

    async def on_delete_task_push_notification_config(
        self, params: pb.DeleteTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> None:
        with _serving(context, params) as incoming:
            await incoming.run(conversations.delete_target, params.task_id, params.id)

    async def on_get_extended_agent_card(
        self, params: pb.GetExtendedAgentCardRequest, context: ServerCallContext
    ) -> pb.AgentCard:
        with _serving(context) as incoming:
            if incoming.to != BROADCAST:
                return cards.card(await incoming.run(agents.get_agent, incoming.to), incoming.server_url)
            everyone = (await incoming.run(agents.list_agents, PageRequest(limit=500))).items
            team = [each for each in everyone if each.active and each.kind is Kind.AGENT]
            return cards.card(agent=None, server_url=incoming.server_url, team=team)

    async def _accept(self, params: pb.SendMessageRequest, incoming: IncomingRequest) -> Conversation:
        sent, settings = requests.IncomingMessage.read(params, incoming), params.configuration
        pushed = settings.HasField("task_push_notification_config")
        target = requests.target(settings.task_push_notification_config, incoming) if pushed else None
        if params.message.task_id:
            call = incoming.http.bind(conversations.say, params.message.task_id, sent.follow_up(), target)
        else:
            call = incoming.http.bind(conversations.start, sent.new_task(incoming.to), target)
        if call.idempotency is None and incoming.options.deduplicate:
            call.idempotency = sent.idempotency(incoming.to)
        conversation = (await incoming.wait_for(incoming.http.runtime.run, call)).conversation
        assert conversation is not None
        incoming.accepted = True
        return conversation

    async def _read(self, incoming: IncomingRequest, task_id: str) -> Conversation:
        return await incoming.run(conversations.read, task_id)

    async def _updates(
        self, incoming: IncomingRequest, conversation: Conversation, *, until_asked: bool
    ) -> AsyncGenerator[replies.Update]:
        later = follow_conversation(incoming.http.runtime, incoming.http.caller, conversation)
        incoming.opened.push_async_callback(later.aclose)
        while (news := await incoming.wait_for(lambda: anext(later, None))) is not None:
            for step in news.steps:
                for update in replies.updates(news, step, incoming.server_url):
                    yield update
                if until_asked and waits_for_caller(step.entry.state):
                    return
