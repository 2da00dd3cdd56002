name: incidents/two-reverse-names
description: A second Service gives each pod a second PTR name. If DNS returns only that name, a restarted peer is rejected.
source: https://github.com/coreos/etcd-operator/issues/2160
tags: [incident, slow]
lab: containers
etcd: {tls: mutual}
# The CoreDNS releases that return only one name are not packaged, so a DNS fault gives that answer instead.
values:
  names: ["$(member.name).etcd-client.$(namespace).svc.$(domain)"]
cases:
  - name: one-name
    must-fail: {check: healthy-members, cause: peer-tls-wrong-reverse-name}
  - name: both-names
    set: {names: ["$(member.name).etcd-client.$(namespace).svc.$(domain)", "$(member.host)"]}
steps:
  - dns-fault: {type: PTR, member: all, answers: $(names)}
  - kill: follower
  - heal: last
  - expect: {healthy-members: 3, within: 8s}
