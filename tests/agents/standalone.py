"""A user's two activities for `AgentWorkflow`. Run as a script, it resumes a run where Temporal is absent."""

import json
import sys

if __name__ == "__main__":
    sys.modules.update(dict.fromkeys(["temporalio", "sqlalchemy", "openai", "anthropic", "google"]))

from actant.workflows import (
    ActivityContext,
    AgentWorkflow,
    Journal,
    ModelCallResult,
    ModelResponse,
    ToolCall,
    ToolCallResult,
    Usage,
    WorkflowState,
)

START = WorkflowState(run_id="r1", history="h")
CONTEXT = ActivityContext(run_id="r1", tenant="acme", user="u1", scopes=("read",), trace_id="t1")
STEPS = ["r1/1/model", "r1/1/tool/0", "r1/1/tool/1", "r1/2/model"]


class Activities:
    """Two calls, then an answer. `instead` maps the end of a step's id to what happens there."""

    def __init__(self, instead=None):
        self.requests = []
        self.instead = instead or {}

    @property
    def steps(self):
        return [request.step for request in self.requests]

    async def model_call(self, request):
        calls = (ToolCall("x", "find", {"order": "A1"}), ToolCall("x", "pay")) if request.turn == 1 else ()
        response = ModelResponse("" if calls else "Done.", calls, Usage(10, 2))
        return await self.answer(request, ModelCallResult(response=response, history=f"{request.history}m"))

    async def tool_call(self, request):
        return await self.answer(request, ToolCallResult(content="ok", history=f"{request.history}t"))

    async def answer(self, request, usual):
        self.requests.append(request)
        other = self.instead.get(request.step.removeprefix("r1/"))
        return (await other(request) or usual) if other else usual


if __name__ == "__main__":
    import asyncio

    activities = Activities()
    workflow = AgentWorkflow(activities=activities, model="m", journal=Journal.from_json(sys.stdin.read()))
    final = asyncio.run(workflow.run(START, context=CONTEXT))
    print(json.dumps([final.reply, activities.steps]))
