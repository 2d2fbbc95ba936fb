agent: tests.histories.shop:support
name: a refund is approved beside a call that needs no approval
model:
  - calls:
      - {tool: look_up, args: {order: A1}}
      - {tool: issue_refund, args: {order: A1, amount: 42}}
  - say: Refunded.
steps:
  - send: Please refund A1
  - approve: issue_refund
expect: {runs: [completed], calls: {issue_refund: completed}}
