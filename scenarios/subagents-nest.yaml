name: a grandchild's answer climbs to the root across a crash
subagents:
  planner:
    subagents:
      flights: {model: [{say: Flight at nine.}]}
    model:
      - calls: [{tool: task, id: fly, args: {agent: flights, message: Find a flight}}]
      - say: Leave at nine.
model:
  - calls: [{tool: task, id: plan, args: {agent: planner, message: Plan a trip}}]
  - say: Trip planned.
steps:
  - send: Plan my trip
faults:
  - {crash: execute_tool, call: fly, at: end}
expect: {runs: [completed], results: {fly: Flight at nine., plan: Leave at nine.}, model_calls: 5}
