agent: tests.histories.shop:support
name: arguments too large to travel stay in the store
model:
  - calls:
      - tool: save_note
        args:
          text: >-
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
            a long note a long note a long note a long note a long note a long note a long note that goes on
  - say: Noted.
steps:
  - send: Note this
expect: {runs: [completed]}
