name: incidents/peer-tls-by-flags
description: Peer TLS is turned on by flags alone. The stored membership still has http peer URLs, so members keep connecting without TLS.
source: https://github.com/gardener/etcd-druid/issues/886
tags: [incident]
lab: containers
workload: none
values:
  change:
    - update-member: {members: etcd-0, peer-url: &url "https://$(member.host):2380"}
    - configure: {members: last, tls: server, port: peer}
    - update-member: {members: etcd-1, peer-url: *url}
    - configure: {members: last, tls: server, port: peer}
    - update-member: {members: etcd-2, peer-url: *url}
    - configure: {members: last, tls: server, port: peer}
cases:
  - name: flags-alone
    set: {change: [configure: {members: all, tls: server, port: peer, await: false}]}
    must-fail: {check: healthy-members, cause: peer-url-scheme-mismatch}
  - name: member-update
steps:
  - $(change)
  - expect: {healthy-members: 3, same-data: true, within: 8s}
  - expect: {tls: {port: peer, as: anonymous, result: accepted}}
