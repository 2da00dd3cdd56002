name: conformance/lifecycle/etcd-upgrade
description: etcd is upgraded between the releases that the target names, with no majority down for over 1 s.
tags: [conformance, lifecycle, slow]
requirement: {id: lifecycle/etcd-upgrade, deadline: 2m, takes: 45s}
lab: kind
etcd: {version: $(upgrade.from)}
budgets: {write-outage: 8s, service-outage: 15s, majority-down: 1s}
steps:
  - upgrade: $(upgrade.to)
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, version: $(upgrade.to), within: $(deadline), measure: upgrade}
