name: checks/chart-login
description: On Kubernetes, clients log in with a password from a Secret, on other ports, with TLS on only one of them.
tags: [slow]
lab: kind
target: chart
etcd: {tls: mutual, auth: password}
parameters: {client-port: 4001, peer-port: 7001}
cases:
  - name: peer-tls
    set: {parameters.tls-ports: [peer]}
  - name: client-tls
    set: {parameters.tls-ports: [client]}
steps:
  - kill: leader
  - expect: {healthy-members: 3, same-data: true, within: 60s}
