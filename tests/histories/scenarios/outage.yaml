agent: tests.histories.shop:support
name: an outage outlasts the attempts of a turn
model:
  - {say: Hello., unavailable: 3}
steps:
  - send: Hello
  - wait: 1m
expect: {runs: [failed]}
