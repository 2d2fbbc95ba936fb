agent: tests.histories.shop:support
name: the worker dies in a tool
model:
  - calls: [{tool: look_up, args: {order: A1}}]
  - say: I could not find out.
steps:
  - send: Where is A1?
faults:
  - {crash: execute_tool, at: effect}
expect: {runs: [completed], calls: {look_up: outcome_unknown}}
