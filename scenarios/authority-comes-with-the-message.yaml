name: each run has its own sender's scopes and grant, and so has its child
tools:
  refund: {scope: pay}
subagents:
  billing:
    tools: {credit: {scope: pay, approval: Credit it?, grant: autopilot}}
    model: [{calls: [credit]}, {say: Credited.}]
model:
  - calls: [refund]
  - say: You may not.
  - calls: [{tool: task, args: {agent: billing, message: Credit A1}}]
  - say: Done.
steps:
  - together:
      - send: {text: Refund A1, user: clerk, scopes: [read]}
      - send: {text: Credit A1, user: owner, scopes: [pay], grant: autopilot}
expect: {runs: [completed, completed], calls: {refund: denied, credit: completed}}
