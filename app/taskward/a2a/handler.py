"""What the SDK calls once it has read a request.

The SDK serves push configurations to the end. Any other request leaves it as `Understood`, since the SDK
would convert the reply through protobuf, and keep the request in memory for as long as it waits.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

from a2a.server.context import ServerCallContext
from a2a.server.request_handlers.request_handler import RequestHandler
from a2a.types import a2a_pb2 as pb
from a2a.utils import errors
from fastapi import Response

from taskward.a2a import operations, requests
from taskward.a2a.bindings import Binding, a2a_error
from taskward.a2a.incoming import IncomingRequest
from taskward.domain.refusals import invalid
from taskward.domain.tasks.conversations import Target
from taskward.services.tasks import conversations

Operation = Callable[[IncomingRequest, Binding], Awaitable[Response]]


class Understood(BaseException):
    """It is no `Exception`, so that the SDK lets it pass."""

    def __init__(self, operation: Operation) -> None:
        self.operation = operation


@contextmanager
def _serving(context: ServerCallContext, params: Any = None) -> Iterator[IncomingRequest]:
    """Checks the parameters, and turns whatever goes wrong into an error that is safe to show."""
    incoming: IncomingRequest = context.state["incoming"]
    incoming.reached = True
    try:
        if params is not None:
            requests.check_required(params)
        yield incoming
    except errors.A2AError:
        incoming.explained = True
        raise
    except Exception as error:
        incoming.explained = True
        if (known := a2a_error(error)) is not None:
            raise known from None
        incoming.failure = error
        raise errors.InternalError("The server could not go on.") from None


class Handler(RequestHandler):
    async def on_message_send(self, params: pb.SendMessageRequest, context: ServerCallContext) -> NoReturn:
        with _serving(context, params) as incoming:
            length = _prepare_send(params, incoming, blocking=not params.configuration.return_immediately)
            raise Understood(partial(operations.send, length=length))

    def on_message_send_stream(self, params: pb.SendMessageRequest, context: ServerCallContext) -> NoReturn:
        with _serving(context, params) as incoming:
            length = _prepare_send(params, incoming, blocking=False)
            raise Understood(partial(operations.send_and_stream, length=length))

    def on_subscribe_to_task(self, params: pb.SubscribeToTaskRequest, context: ServerCallContext) -> NoReturn:
        with _serving(context, params):
            raise Understood(partial(operations.subscribe, task_id=params.id))

    async def on_get_task(self, params: pb.GetTaskRequest, context: ServerCallContext) -> NoReturn:
        with _serving(context, params) as incoming:
            length = requests.history_length(params, incoming.raw("historyLength"))
            raise Understood(partial(operations.get, task_id=params.id, length=length))

    async def on_list_tasks(self, params: pb.ListTasksRequest, context: ServerCallContext) -> NoReturn:
        with _serving(context, params) as incoming:
            raise Understood(
                partial(
                    operations.list_tasks,
                    request=requests.page(params, incoming),
                    length=requests.history_length(params),
                    artifacts=params.include_artifacts,
                    matches_none=params.status == pb.TASK_STATE_AUTH_REQUIRED,
                )
            )

    async def on_cancel_task(self, params: pb.CancelTaskRequest, context: ServerCallContext) -> NoReturn:
        with _serving(context, params):
            raise Understood(partial(operations.cancel, task_id=params.id))

    async def on_get_extended_agent_card(
        self, params: pb.GetExtendedAgentCardRequest, context: ServerCallContext
    ) -> NoReturn:
        raise Understood(operations.extended_card)

    async def on_create_task_push_notification_config(
        self, params: pb.TaskPushNotificationConfig, context: ServerCallContext
    ) -> pb.TaskPushNotificationConfig:
        with _serving(context, params) as incoming:
            target = await incoming.http.run(
                conversations.put_target, params.task_id, requests.target(params, incoming)
            )
            return _push_config(target, params.task_id)

    async def on_get_task_push_notification_config(
        self, params: pb.GetTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> pb.TaskPushNotificationConfig:
        # A 0.3 client may omit the config's id, so the required fields are not checked.
        with _serving(context, None if context.state["incoming"].legacy else params) as incoming:
            target = await incoming.http.run(conversations.get_target, params.task_id, params.id)
            return _push_config(target, params.task_id)

    async def on_list_task_push_notification_configs(
        self, params: pb.ListTaskPushNotificationConfigsRequest, context: ServerCallContext
    ) -> pb.ListTaskPushNotificationConfigsResponse:
        with _serving(context, params) as incoming:
            if params.page_token:
                raise invalid("pageToken", "is not one that this server gave; leave it out")
            targets = await incoming.http.run(conversations.list_targets, params.task_id)
            configs = [_push_config(target, params.task_id) for target in targets]
            return pb.ListTaskPushNotificationConfigsResponse(configs=configs)

    async def on_delete_task_push_notification_config(
        self, params: pb.DeleteTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> None:
        with _serving(context, params) as incoming:
            await incoming.http.run(conversations.delete_target, params.task_id, params.id)


def _prepare_send(params: pb.SendMessageRequest, incoming: IncomingRequest, *, blocking: bool) -> int | None:
    """Sets the request's `call`, and returns the length of the history that it asks for."""
    settings = params.configuration
    length = requests.history_length(settings, incoming.raw("configuration", "historyLength"))
    sent = requests.IncomingMessage.read(params, incoming)
    pushed = settings.HasField("task_push_notification_config")
    target = requests.target(settings.task_push_notification_config, incoming) if pushed else None
    incoming.call = sent.call(incoming, target, blocking=blocking)
    return length


def _push_config(target: Target, task_id: str) -> pb.TaskPushNotificationConfig:
    secret = (
        pb.AuthenticationInfo(scheme=target.scheme, credentials=target.credentials) if target.scheme else None
    )
    return pb.TaskPushNotificationConfig(
        id=target.name, task_id=task_id, url=target.url, token=target.token, authentication=secret
    )
