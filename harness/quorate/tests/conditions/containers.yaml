name: conditions/containers
description: Each case has a condition that is false, and passes only if that condition fails for the reason in `says`.
lab: containers
etcd: {members: 1}
workload: none
values: {check: []}
steps: [$(check)]
cases:
  - name: quorum
    set: {check: [expect: {quorum: false}]}
    must-fail: {check: quorum, says: saw a write commit}
  - name: healthy-members
    set: {check: [expect: {healthy-members: 0}]}
    must-fail: {check: healthy-members, says: 0 healthy members; saw 1}
  - name: recovered
    set: {check: [kill: all, expect: {recovered: true}]}
    must-fail: {check: recovered, says: every voter to serve; saw 0}
  - name: same-cluster
    set: {check: [expect: {same-cluster: false}]}
    must-fail: {check: same-cluster, says: saw no change}
  - name: same-data
    set: {check: [expect: {same-data: false}]}
    must-fail: {check: same-data, says: other data; saw no change}
  - name: members
    set: {check: [expect: {members: 2}]}
    must-fail: {check: members, says: saw 1 from etcd-0}
  - name: learners
    set: {check: [expect: {learners: 1}]}
    must-fail: {check: learners, says: saw 0 from etcd-0}
  - name: version
    set: {check: [expect: {version: 3.4.23}]}
    must-fail: {check: version, says: saw 3.5.16 from etcd-0}
  - name: alarm
    set: {check: [expect: {alarm: NOSPACE}]}
    must-fail: {check: alarm, says: "saw the alarms []"}
  - name: tls
    set: {etcd.tls: mutual, check: [expect: {tls: {result: refused}}]}
    must-fail: {check: tls, says: "saw `accepted`"}
  - name: served
    set: {etcd.tls: mutual, check: [expect: {served: {issuer: another}}]}
    must-fail: {check: served, says: saw the issuer lab}
  - name: dns
    set: {check: [expect: {dns: {type: A, member: etcd-0, answers: [192.0.2.1]}}]}
    must-fail: {check: dns, says: saw NOERROR}
  - name: log
    set: {check: [expect: {log: {contains: no line has this text}, within: 500ms}]}
    must-fail: {check: log, says: "saw none in [etcd-0"}
  - name: pod
    set: {check: [expect: {pod: {state: Exited}}]}
    must-fail: {check: pod, says: saw etcd-0 Running}
  - name: watch
    set:
      check:
        - watch: {name: w, key: /a}
        - put: {key: /a, value: one}
        - expect: {watch: {name: w, events: [PUT /a=two]}, within: 5s}
    must-fail: {check: watch, says: "saw [PUT /a=one]"}
  - name: lease
    set:
      check:
        - lease: {name: l, key: /a, ttl: 1m}
        - revoke: {lease: l}
        - expect: {lease: {name: l, state: kept}}
    must-fail: {check: lease, says: saw it revoked}
  - name: apiserver
    set:
      check:
        - apiserver: {flags: [--no-such-flag=true]}
        - expect: {apiserver: ready, within: 30s}
    must-fail: {check: apiserver, says: exit status 1}
  - name: object
    set:
      check:
        - apiserver: {}
        - expect: {apiserver: ready, within: 60s}
        - expect: {object: {kind: ConfigMap, name: never-created}}
    must-fail: {check: object, says: never-created; saw none}
  - name: for
    set:
      check:
        - lease: {name: l, key: /a, ttl: 3s, keep-alive: false}
        - expect: {lease: {name: l, state: held}, for: 15s}
    must-fail: {check: lease, says: "for 15s, which held for"}
