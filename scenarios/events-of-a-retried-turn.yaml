name: the root's listeners hear a child's turn, and its retry
subagents:
  flights: {model: [{say: At nine.}]}
model:
  - calls: [{tool: task, args: {agent: flights, message: Find a flight}}]
  - say: Planned.
steps:
  - send: Plan my trip
faults:
  - {crash: run_turn, agent: flights, at: effect}
expect:
  results: {task: At nine.}
  # The child's two words are streamed twice, and the root's one word once.
  events: {turn_started: 4, text_delta: 5, run_finished: 2}
