"""What the benchmarks compare: a run of two tools and two turns, and a bare workflow of as many steps."""

from datetime import timedelta

from temporalio import activity, workflow

TWO_TOOLS = {
    "tools": {"look_up": {"returns": "shipped"}, "notify": {"returns": "sent"}},
    "model": [{"calls": ["look_up", "notify"]}, {"say": "It has shipped."}],
    "steps": [{"send": "Where is my order?"}],
    "expect": {"runs": ["completed"]},
}


@activity.defn
async def echo(number: int) -> int:
    return number


async def nine_activities() -> None:
    for number in range(9):
        await workflow.execute_activity(echo, number, start_to_close_timeout=timedelta(minutes=1))


# Unsandboxed, like the thread's workflow: the sandbox would make the baseline slower than it need be.
@workflow.defn(sandboxed=False)
class Bare:
    @workflow.run
    async def run(self) -> None:
        await nine_activities()


@workflow.defn
class Sandboxed:
    @workflow.run
    async def run(self) -> None:
        await nine_activities()
