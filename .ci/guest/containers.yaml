# Emulation is too slow for a workload.
name: emulated/containers
lab: containers
workload: none
steps:
  - kill: leader
  - expect: {quorum: true, within: 2m}
  - heal: all
  - expect: {healthy-members: 3, within: 2m}
  - partition: leader
  - heal: all
  - expect: {healthy-members: 3, same-cluster: true, same-data: true, within: 2m}
