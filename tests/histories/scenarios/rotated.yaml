agent: tests.histories.shop:support
name: history rotates in the middle of a run, with another sender's message queued
rotate_after: 5
model:
  - calls: [{tool: issue_refund, args: {order: A1, amount: 42}}]
  - say: Refunded.
  - say: You are welcome.
steps:
  - send: {text: Please refund A1, user: customer-1}
  - send: {text: Thanks, user: customer-2}
  - approve: issue_refund
expect: {runs: [completed, completed]}
