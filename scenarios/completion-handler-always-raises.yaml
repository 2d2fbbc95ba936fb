name: a completion handler that always raises wedges neither child nor parent
on_completion: {raises: the webhook is gone}
subagents:
  flights: {model: [{say: Flight at nine.}]}
model:
  - calls: [{tool: task, args: {agent: flights, message: Find a flight}}]
  - say: Trip planned.
  - say: You are welcome.
steps:
  - send: Plan my trip
  - send: Thanks
expect: {runs: [completed, completed], results: {task: Flight at nine.}, events: {handler_failed: 3}}
