name: dns/removed-plugin
description: The Corefile names the removed `proxy` plugin. CoreDNS ignores that file on a reload, and exits at its next start.
lab: containers
etcd: {members: 3, tls: mutual}
steps:
  - corefile: {replace: errors, with: "proxy . 127.0.0.1:5353", rejected: true}
  - expect: {log: {pod: coredns, contains: Unknown directive 'proxy'}, dns: {type: A, member: all}}
  - corefile: {replace: "5353", with: "5354", then: restart}
  - expect: {pod: {name: coredns, state: Exited}, dns: {type: A, member: all, code: TIMEOUT}}
  - expect: {log: {pod: coredns, contains: Unknown directive 'proxy'}, quorum: true}
  - heal: all
  - expect: {dns: {type: A, member: all}, within: 10s}
