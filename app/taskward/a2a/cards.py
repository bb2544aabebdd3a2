"""Agent cards. A public one tells only a name, a description and skills."""

from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.types import a2a_pb2 as pb
from google.protobuf.json_format import MessageToDict

from taskward import wire
from taskward.a2a import versions

_VERSION = version("taskward")
_MODES = ["text/plain", "application/json", "application/octet-stream"]
_BROADCAST = "Broadcasts a task to a team of agents. The first to claim it does it."


def card(agent: wire.Agent | None, server_url: str, team: list[wire.Agent] | None = None) -> pb.AgentCard:
    """An agent's card, or with no agent the broadcast card, which lists the skills of `team` if given."""
    url = f"{server_url}/agents/{quote(agent.name, safe='')}/a2a" if agent else f"{server_url}/a2a"
    description = (agent.description or f"The agent {agent.name}.") if agent else _BROADCAST
    skills = {
        skill.id: skill for each in ([agent] if agent else team or []) for skill in map(_skill, each.skills)
    }
    any_task = pb.AgentSkill(id="task", name="Do a task", description=description, tags=["task"])
    return pb.AgentCard(
        name=agent.name if agent else "Taskward",
        description=description,
        version=_VERSION,
        supported_interfaces=[
            pb.AgentInterface(url=url + path, protocol_binding=binding, protocol_version=protocol)
            for protocol in versions.SERVED
            for binding, path in (("JSONRPC", ""), ("HTTP+JSON", "/rest"))
        ],
        capabilities=pb.AgentCapabilities(streaming=True, push_notifications=True, extended_agent_card=True),
        security_schemes={
            "bearer": pb.SecurityScheme(http_auth_security_scheme=pb.HTTPAuthSecurityScheme(scheme="bearer"))
        },
        security_requirements=[pb.SecurityRequirement(schemes={"bearer": pb.StringList()})],
        default_input_modes=_MODES,
        default_output_modes=_MODES,
        skills=list(skills.values()) or [any_task],
    )


def values(agents: list[wire.Agent]) -> int:
    """About how many JSON values the skills of these agents have."""
    skills = [skill for agent in agents for skill in agent.skills]
    lists = [part for each in skills if not isinstance(each, str) for part in (each.tags, each.examples)]
    return 5 * len(skills) + sum(map(len, filter(None, lists)))


def as_json(card: pb.AgentCard, protocol: str) -> dict[str, Any]:
    """Includes 0.3's fields unless 1.x is asked for, since clients of either version may name none."""
    return MessageToDict(card) if protocol.startswith("1.") else agent_card_to_dict(card)


def _skill(skill: str | wire.Skill) -> pb.AgentSkill:
    skill = wire.Skill(skill) if isinstance(skill, str) else skill
    return pb.AgentSkill(
        id=skill.id or skill.name,
        name=skill.name,
        description=skill.description or skill.name,
        tags=skill.tags or [skill.name],
        examples=skill.examples,
    )
