name: calls/keys-and-leases
description: Makes each kind of scripted call, and checks the value or the error that it returns.
lab: containers
workload: none
steps:
  - watch: {name: app, key: /app/, prefix: true, via: follower}
  - put: {key: /app/a, value: "1", save: first}
  - txn: {if: [equals: {key: /app/a, value: "1"}, absent: /app/b], then: [put: {key: /app/b, value: "2"}]}
  - txn: {if: [absent: /app/b], else: [del: /app/a], holds: false, save: third}
  - get: {key: /app/, prefix: true, count: 1, value: "2", via: all}
  - get: {key: /app/a, revision: first, value: "1"}
  - expect: {watch: {name: app, events: [PUT /app/a=1, PUT /app/b=2, DELETE /app/a]}, within: 5s}
  - compact: {revision: third}
  - get: {key: /app/a, revision: first, error: has been compacted}
  - watch: {name: late, key: /app/a, from: first, error: compacted}
  - lease: {name: short, key: /short, ttl: 2s}
  - lease: {name: renewed, key: /renewed, ttl: 2s, keep-alive: true}
  - lease: {name: long, key: /long, ttl: 1m}
  - put: {key: /long/too, value: x, lease: long}
  - revoke: {lease: long}
  - get: {key: /long, prefix: true, count: 0}
  - expect: {lease: {name: short, state: gone}, within: 5s}
  - expect: {lease: {name: renewed, state: kept}, for: 1s}
