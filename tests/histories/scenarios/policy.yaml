agent: tests.histories.shop:support
name: a policy asks for approval, and a question is answered
model:
  - calls: [{tool: discount, id: large, args: {percent: 90}}]
  - calls: [{tool: discount, id: fair, args: {percent: 20}}]
  - calls: [{tool: ask_customer, args: {question: Anything else?}}]
  - say: Goodbye.
steps:
  - send: I would like a discount
  - approve: fair
  - answer: {call: ask_customer, value: "No"}
expect: {runs: [completed], calls: {large: denied, fair: completed}}
