agent: tests.histories.shop:support
name: a subagent does a task
subagents:
  researcher:
    model:
      - calls: [{tool: look_up, args: {order: A1}}]
      - say: It was shipped.
model:
  - calls: [{tool: task, args: {agent: researcher, message: Find A1}}]
  - say: It is on its way.
steps:
  - send: Where is A1?
expect: {runs: [completed], calls: {task: completed}}
