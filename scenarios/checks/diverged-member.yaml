name: checks/diverged-member
description: The members' data is compared even without a workload, and even on an etcd release that cannot hash its data.
tags: [slow]
lab: containers
workload: none
must-fail: {check: members-agree, says: hold different data}
cases:
  - name: 3.5.16
  - name: 3.2.21
    set: {etcd.version: 3.2.21}
steps:
  - put: {key: /greeting, value: good-morning-everyone}
  - restart: etcd-1
  - kill: etcd-1
  - exec:
      on: etcd-1
      command:
        - sh
        - -c
        - |
          db=$(find /lab -name db)
          strings -t d $db | grep good-morning | while read at text; do
            printf X | dd of=$db bs=1 seek=$((at + ${#text} - 1)) conv=notrunc
          done
      output: records out
  - heal: all
  - expect: {healthy-members: 3, within: 15s}
  - get: {key: /greeting, via: etcd-1, value: good-morning-everyonX}
