name: checks/dns-fault-across-pods
description: A DNS fault still applies after its member gets a new address, and after CoreDNS gets a new pod.
tags: [slow]
lab: kind
target: statefulset
etcd: {tls: mutual}
workload: none
steps:
  - dns-fault: {member: etcd-1, type: PTR, code: REFUSED}
  - kill: etcd-1
  - expect: {log: {member: etcd-1, contains: restarting local member}, within: 30s}
  - expect: {dns: {type: PTR, member: etcd-1, code: REFUSED}, within: 30s}
  - heal: all
  - expect: {dns: {type: PTR, member: all}, healthy-members: 3, within: 60s}
  - dns-fault: {member: etcd-1, type: A, code: TIMEOUT}
  - kill-pod: coredns
  - expect: {dns: {type: A, member: etcd-0}, within: 30s}
  - expect: {dns: {type: A, member: etcd-1, code: TIMEOUT}}
  - heal: all
  - expect: {dns: {type: A, member: all}, within: 10s}
