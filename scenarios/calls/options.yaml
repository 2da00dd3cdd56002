name: calls/options
description: Sorted, filtered and limited reads, previous values, every comparison, nested transactions and filtered watches.
lab: containers
etcd: {members: 1}
workload: none
steps:
  - watch: {name: deletions, key: /app/, prefix: true, filter: no-put, previous: true}
  - put: {key: /app/a, value: "3", save: first}
  - put: {key: /app/b, value: "1", save: second}
  - put: {key: /app/c, value: "2"}
  - get: {key: /app/, prefix: true, sort-by: value, descending: true, limit: 2, returns: [/app/a, /app/c]}
  - get: {key: /app/, prefix: true, min-mod-revision: second, max-create-revision: second, returns: [/app/b]}
  - get: {key: /app/, prefix: true, keys-only: true, value: ""}
  - get: {key: /app/, prefix: true, count-only: true, count: 3}
  - lease: {name: gone, key: /leased, ttl: 1m}
  - put: {key: /app/a, ignore-value: true, lease: gone, previous: "3"}
  - put: {key: /app/a, value: "4", ignore-lease: true}
  - txn:
      if:
        - compare: {key: /app/a, version: 3}
        - compare: {key: /app/a, lease: gone}
        - compare: {key: /app/a, create-revision: first}
        - compare: {key: /app/, prefix: true, is: less, value: "5"}
        - compare: {key: /app/c, is: greater, mod-revision: second}
      then:
        - get: {key: /app/a, revision: first, value: "3"}
        - txn: {if: [compare: {key: /app/b, is: not-equal, value: "1"}], else: [get: {key: /app/c, value: "2"}], holds: false}
  - revoke: {lease: gone}
  - txn: {then: [put: {key: /app/d, value: "1"}, put: {key: /app/d, value: "2"}], error: duplicate key}
  - put: {key: /app/d, value: "1", lease: gone, error: lease not found}
  - del: {key: /app/, prefix: true, previous: ["1", "2"]}
  - expect: {watch: {name: deletions, events: [DELETE /app/a (was 4), DELETE /app/b (was 1), DELETE /app/c (was 2)]}, within: 5s}
