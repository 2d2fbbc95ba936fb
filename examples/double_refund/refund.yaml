name: an approved refund is paid once
agent: buggy_support:agent
setup: bank:reset
invariants: [bank:refunded_once]
model:
  - calls:
      - {tool: issue_refund, id: refund, args: {order: A1, amount: 42}}
  - say: I have refunded order A1.
steps:
  - send: Please refund order A1
  - wait: 3d
  - approve: refund
expect:
  calls: {refund: completed}
