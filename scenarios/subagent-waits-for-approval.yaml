name: a child's call is approved through the root thread
subagents:
  billing:
    tools: {refund: {approval: Refund it?, returns: refunded}}
    model: [{calls: [refund]}, {say: Refunded.}]
model:
  - calls: [{tool: task, args: {agent: billing, message: Refund A1}}]
  - say: Done.
steps:
  - send: Refund order A1
  - wait: 3d
  - expect: {calls: {task: waiting, refund: waiting}, executions: {refund: 0}}
  - approve: refund
expect: {runs: [completed], results: {task: Refunded.}, executions: {refund: 1}}
