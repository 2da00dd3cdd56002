name: storage/corruption
description: A damaged WAL keeps a member from starting, and a flipped bit in its database shows only in its replies. Healing restores the data.
lab: containers
steps:
  - put: {key: /precious, value: treasure-0}
  - get: {key: /precious, value: treasure-0, via: all}
  - corrupt: {members: follower, file: wal}
  - expect: {pod: {member: last, state: Exited}, log: {member: last, contains: crc mismatch}, within: 10s}
  - heal: all
  - expect: {healthy-members: 3, within: 15s}
  - corrupt: {members: follower, text: treasure-0}
  - expect: {healthy-members: 3, within: 15s}
  - get: {key: /precious, value: treasure-1, via: last}
  - heal: all
  - expect: {healthy-members: 3, within: 15s}
  - get: {key: /precious, value: treasure-0, via: all}
