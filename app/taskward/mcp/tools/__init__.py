"""The table of tools."""

from taskward.mcp.tools import boards, runs, sharing, tasks, work

TOOLS = {tool.name: tool for module in (tasks, work, runs, sharing, boards) for tool in module.tool}
