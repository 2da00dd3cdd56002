name: checks/long-election-timeout
description: An election that is slow because the members have a long election timeout does not count as a loss of quorum.
tags: [slow]
lab: containers
etcd: {flags: [--election-timeout=5000, --heartbeat-interval=500]}
workload: none
must-fail: {check: quorum, says: saw a write commit}
steps:
  - kill: leader
  - expect: {quorum: false}
