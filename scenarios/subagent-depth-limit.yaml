name: a sixth level of subagents is refused
description: Each agent has one turn, which keeps the sweep short.
max_turns: 1
model: [{calls: [{tool: task, args: {agent: one, message: Go}}]}]
subagents:
  one:
    max_turns: 1
    model: [{calls: [{tool: task, args: {agent: two, message: Go}}]}]
    subagents:
      two:
        max_turns: 1
        model: [{calls: [{tool: task, args: {agent: three, message: Go}}]}]
        subagents:
          three:
            max_turns: 1
            model: [{calls: [{tool: task, args: {agent: four, message: Go}}]}]
            subagents:
              four:
                max_turns: 1
                model: [{calls: [{tool: task, args: {agent: five, message: Go}}]}]
                subagents:
                  five:
                    max_turns: 1
                    model: [{calls: [{tool: task, id: deepest, args: {agent: six, message: Go}}]}]
                    subagents: {six: {}}
steps:
  - send: Go
expect: {runs: [exhausted], calls: {deepest: denied}, results: {deepest: nested 5 deep}, model_calls: 6}
