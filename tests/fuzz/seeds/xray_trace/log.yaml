---
header:
  version: 1
  type: 0
  constant-tsc: true
  nonstop-tsc: true
  cycle-frequency: 1000000000
records:
  - { type: 0, func-id: 4, function: h, cpu: 0, thread: 7, process: 5, kind: function-exit, tsc: 5 }
  - { type: 0, func-id: 1, function: main, cpu: 0, thread: 7, process: 5, kind: function-enter, tsc: 10 }
  - { type: 0, func-id: 2, function: _Z1fv, args: [ 42 ], cpu: 0, thread: 7, process: 5, kind: function-enter-arg, tsc: 20 }
  - { type: 0, func-id: 3, function: g, cpu: 0, thread: 7, process: 5, kind: function-enter, tsc: 25 }
  - { type: 0, func-id: 2, function: _Z1fv, cpu: 0, thread: 7, process: 5, kind: function-exit, tsc: 30 }
  - { type: 0, func-id: 3, function: g, cpu: 0, thread: 7, process: 5, kind: function-enter, tsc: 40 }
  - { type: 0, func-id: 3, function: g, cpu: 0, thread: 7, process: 5, kind: function-tail-exit, tsc: 50 }
  - { type: 0, func-id: 1, function: main, cpu: 0, thread: 7, process: 5, kind: function-exit, tsc: 60 }
  - { type: 0, func-id: 1, function: main, cpu: 0, thread: 8, process: 8, kind: function-enter, tsc: 12 }
  - { type: 0, func-id: 1, function: main, cpu: 0, thread: 8, process: 8, kind: function-exit, tsc: 70 }
  - { kind: typed-event, type: 2, tsc: 80, data: !!binary "/wA=" }
...
