"""Queue defaults."""

from fastapi import Response

from taskward import wire
from taskward.domain.fields import PageRequest
from taskward.domain.tasks.queues import QueueDefaults, QueueName
from taskward.routers.table import Routes
from taskward.services.tasks import queues
from taskward.web.identity import Authenticated

route = Routes("Queues")


@route("PUT", "/v1/queues/{name:text}", body=QueueDefaults, reply=wire.Queue)
async def put_queue(http: Authenticated) -> Response:
    """Sets the defaults for tasks sent to a queue from now on. For operators."""
    queue = QueueName.parse(http.request.path_params)
    return http.reply(await http.run(queues.put_queue, queue, await http.body(QueueDefaults)))


@route("GET", "/v1/queues/{name:text}", reply=wire.Queue)
async def get_queue(http: Authenticated) -> Response:
    """Reads a queue's defaults, which are null until they are set."""
    return http.reply(await http.run(queues.get_queue, QueueName.parse(http.request.path_params)))


@route("GET", "/v1/queues", query=PageRequest, reply=wire.Page[wire.Queue])
async def list_queues(http: Authenticated) -> Response:
    """Lists the queues that have defaults."""
    return http.reply(await http.run(queues.list_queues, http.query(PageRequest)))
