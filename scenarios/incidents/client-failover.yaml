name: incidents/client-failover
description: With the first endpoint down, an old Go client verifies the other members' certificates against the first endpoint's name.
source: https://github.com/etcd-io/etcd/issues/11078
tags: [incident, slow]
lab: containers
etcd: {tls: mutual}
values: {client: 3.4.3}
cases:
  - name: etcdctl-3.3.15
    set: {client: 3.3.15}
    must-fail: {check: exec, cause: client-failover-wrong-name}
  - name: etcdctl-3.4.3
before:
  - certificate: {members: all, names: ["$(member.host)"]}
steps:
  - kill: etcd-0
  - expect: {quorum: true, within: 8s}
  - exec:
      image: etcd
      version: $(client)
      command: [etcdctl, --debug, "--endpoints=$(endpoints)", --cacert=ca.crt, --cert=client.crt, --key=client.key, put, /a, b]
      output: OK
