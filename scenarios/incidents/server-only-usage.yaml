name: incidents/server-only-usage
description: etcd connects to its own client port with its server certificate, and is rejected if that certificate does not allow client authentication.
source: https://github.com/etcd-io/etcd/issues/9398
tags: [incident]
lab: containers
etcd: {members: 1, tls: mutual}
values: {usages: [server, client]}
cases:
  - name: server-only
    set: {usages: [server]}
    must-fail: {check: log, cause: certificate-missing-usage}
  - name: both-usages
before:
  - certificate: {members: all, port: client, usages: $(usages)}
steps:
  - expect: {quorum: true, served: {usages: $(usages)}}
  - expect: {log: {contains: incompatible key usage, absent: true, since: start}, for: 2s}
