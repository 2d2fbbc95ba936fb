name: a failed child and an exhausted child are error results
subagents:
  flights: {model: [{unavailable: 3}]}
  hotels: {max_turns: 1, model: [{calls: [search]}]}
model:
  - calls:
      - {tool: task, id: fly, args: {agent: flights, message: Find a flight}}
      - {tool: task, id: stay, args: {agent: hotels, message: Find a room}}
  - say: I found nothing.
steps:
  - send: Plan my trip
expect:
  runs: [completed]
  calls: {fly: error, stay: error}
  results: {fly: ended failed, stay: ended exhausted}
