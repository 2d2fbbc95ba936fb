agent: tests.histories.shop:support
name: a refund still waits
model:
  - calls:
      - {tool: look_up, args: {order: A1}}
      - {tool: issue_refund, args: {order: A1, amount: 42}}
steps:
  - send: Please refund A1
expect: {calls: {look_up: completed, issue_refund: waiting}}
