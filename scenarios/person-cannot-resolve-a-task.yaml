name: a rejection aimed at a subagent's task does not take the place of its reply
subagents:
  clerk:
    tools: {pay: {approval: "Pay?"}}
    model: [{calls: [pay]}, {say: Paid.}]
model:
  - calls: [{tool: task, id: job, args: {agent: clerk, message: Pay it}}]
  - say: Done.
steps:
  - send: Settle the invoice
  - reject: job
  - expect: {calls: {job: waiting, pay: waiting}}
  - approve: pay
expect:
  runs: [completed]
  results: {job: Paid.}
