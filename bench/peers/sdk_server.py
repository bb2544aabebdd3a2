"""The stock `a2a-sdk` server with its `DatabaseTaskStore`, and an agent that does no work."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from a2a.helpers import new_data_part, new_task_from_user_message
from a2a.server import request_handlers
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.routes import create_rest_routes
from a2a.server.tasks import DatabaseTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from sqlalchemy import event
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine
from starlette.applications import Starlette

from bench import collector
from bench.content import OUTPUT

PREFIX = "/agents/worker/a2a/rest"
CARD = AgentCard(
    name="worker",
    description="Completes each task at once.",
    version="1",
    supported_interfaces=[AgentInterface(url=PREFIX, protocol_binding="HTTP+JSON", protocol_version="1.0")],
    capabilities=AgentCapabilities(),
    default_input_modes=["text/plain", "application/json"],
    default_output_modes=["application/json"],
    skills=[AgentSkill(id="work", name="Work", description="Any task.", tags=["work"])],
)


class Worker(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        task = new_task_from_user_message(context.message)
        await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        await updater.start_work()
        # As an artifact, the output would cost a fourth commit.
        await updater.complete(updater.new_agent_message([new_data_part(OUTPUT)]))

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def engine_for(url: str) -> AsyncEngine:
    # The store ends each transaction itself, so the pool need not roll back as well.
    pool = {"max_overflow": 0, "pool_timeout": 120, "pool_reset_on_return": None}
    if url.startswith("postgresql"):
        return create_async_engine(url.replace(":", "+asyncpg:", 1), pool_size=16, **pool)
    engine = create_async_engine(url.replace(":", "+aiosqlite:", 1), pool_size=2, **pool)

    @event.listens_for(engine.sync_engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in ("busy_timeout=60000", "journal_mode=WAL", "synchronous=FULL", "fullfsync=ON"):
            connection.cursor().execute(f"PRAGMA {pragma}")

    return engine


@asynccontextmanager
async def lifespan(_: Starlette) -> AsyncIterator[None]:
    await store.initialize()
    collector.tune()
    yield


store = DatabaseTaskStore(engine_for(os.environ["SDK_DATABASE_URL"]))
handler = getattr(request_handlers, os.environ["SDK_HANDLER"])(Worker(), store, CARD)
app = Starlette(routes=create_rest_routes(handler, path_prefix=PREFIX), lifespan=lifespan)
