name: incidents/two-reverse-names
description: A second Service gives each pod a second PTR name. A resolver that returns only that one gets a restarted peer rejected.
source: https://github.com/coreos/etcd-operator/issues/2160
tags: [incident, slow]
lab: containers
etcd: {tls: mutual}
# The CoreDNS releases that kept one name are not packaged, so the answer is forced.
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
