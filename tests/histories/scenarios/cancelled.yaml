agent: tests.histories.shop:support
name: a cancellation undoes a call and sweeps a queued message
model:
  - calls: [{tool: reserve, args: {item: lamp}}]
  - calls: [{tool: issue_refund, args: {order: A1, amount: 42}}]
steps:
  - send: Exchange A1 for a lamp
  - send: Make it a red one
  - cancel
expect: {runs: [cancelled], calls: {reserve: completed, issue_refund: cancelled}}
