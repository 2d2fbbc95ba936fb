agent: tests.histories.shop:support
name: calls are rejected, expire, or never fit
model:
  - calls:
      - {tool: issue_refund, id: rejected, args: {order: A1, amount: 1}}
      - {tool: issue_refund, id: expired, args: {order: A2, amount: 2}}
      - {tool: issue_refund, id: invalid, args: {order: A3}}
      - {tool: look_up, id: broken, raw_args: '{"order": "A4'}
      - {tool: teleport}
  - say: Nothing was refunded.
steps:
  - send: Refund everything
  - reject: rejected
  - wait: 8d
expect:
  calls: {rejected: rejected, expired: expired, invalid: invalid_arguments, teleport: unknown_tool}
