name: checks/dns-fault-across-corefile
description: Replacing the whole Corefile does not end a DNS fault.
tags: [slow]
lab: containers
etcd: {members: 1}
workload: none
steps:
  - dns-fault: {name: a.quorate.test, type: A, code: REFUSED}
  - corefile:
      text: |
        .:53 {
            reload 2s 1s
            template IN A . {
                answer "{{ .Name }} 5 IN A 192.0.2.1"
            }
        }
  - expect: {dns: {type: A, name: b.quorate.test, answers: [192.0.2.1]}}
  - expect: {dns: {type: A, name: a.quorate.test, code: REFUSED}}
  - heal: all
  - expect: {dns: {type: A, member: all}, within: 5s}
