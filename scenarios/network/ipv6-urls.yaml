name: network/ipv6-urls
description: With IPv6 addresses in the members' URLs and certificates, a member is added, and kube-apiserver stores its data in the cluster.
tags: [slow]
lab: containers
ip-family: ipv6
etcd: {tls: mutual, urls: addresses}
workload: none
steps:
  - expect: {dns: {type: A, member: all, answers: []}}
  - certificate: {members: all, names: ["$(member.host)"], lasting: true}
  - expect: {tls: {result: accepted}, served: {latest: true}}
  - add-member: {}
  - update-member: {members: last, peer-url: "https://$(member.host):2380"}
  - expect: {healthy-members: 4, within: 10s}
  - apiserver: {}
  - expect: {apiserver: ready, within: 30s}
