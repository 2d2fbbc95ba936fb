name: cancelling the root stops its child, which undoes its work
subagents:
  hotels:
    tools:
      book: {undo: released}
      pay: {approval: Pay?}
    model: [{calls: [book, pay]}]
model:
  - calls: [{tool: task, args: {agent: hotels, message: Book a room}}]
steps:
  - send: Book my trip
  - cancel
  - approve: pay
expect:
  runs: [cancelled]
  calls: {task: outcome_unknown, pay: cancelled}
  executions: {pay: 0}
  undos: [book]
