//! Finds a pod's address and container by asking its node. The kubelet's report of them can come a second after etcd
//! has started, which is too long for a member to serve without its fault.

use super::follow::FollowContext;
use crate::backend::{Backend, Shell};
use crate::host::command::quote;
use crate::host::embedded;
use crate::record::Member;
use anyhow::Result;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// containerd has a folder here for each container of the node, the pods' sandboxes included.
const TASKS: &str = "/proc/1/root/run/containerd/io.containerd.runtime.v2.task/k8s.io";
/// How often to check a node again while the node is off, or while its pod runs as the kubelet reports. A pod takes
/// longer than this to restart.
const RECHECK_EVERY: Duration = Duration::from_millis(150);

/// A pod as it is at this moment, with the fault tools that see its processes and packets.
#[derive(Clone)]
pub(in crate::faults) struct Located {
    pub member: Member,
    pub shell: Arc<dyn Shell>,
}

impl Located {
    /// Returns the members as the lab's view has them, each with its shell. Does not ask the nodes for newer
    /// information.
    pub async fn all(lab: &dyn Backend, members: &[Member]) -> Result<Vec<Self>> {
        let locate = async |member: &Member| Ok(Self { member: member.clone(), shell: lab.shell(member).await? });
        futures::future::try_join_all(members.iter().map(locate)).await
    }

    /// Whether both are on the same node or sandbox, with no restart of that node in between.
    pub fn shares_shell_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shell, &other.shell)
    }

    /// Whether the container that now runs etcd has logged that it serves.
    pub async fn has_served(&self, etcd_container: &str) -> Result<bool> {
        let Some(container) = &self.member.container else { return Ok(false) };
        let config = format!("{TASKS}/{container}/config.json");
        let logs = format!("/proc/1/root/var/log/pods/{}_{}_", self.member.namespace, self.member.name);
        Ok(!self.shell.run(&has_served_script(&config, &logs, etcd_container)).await?.trim().is_empty())
    }
}

fn has_served_script(config: &str, log_prefix: &str, etcd_container: &str) -> String {
    let arguments = [config, log_prefix, etcd_container].map(quote).join(" ");
    format!("set -- {arguments}\n{}", embedded::text("lab/has-served.sh"))
}

/// What a node is running for a pod. If several pods have had the same name, this describes the newest.
#[derive(Debug, Default, PartialEq)]
struct Running {
    /// The addresses in the pod's network namespace, IPv4 first. Empty if the node has no such pod.
    addresses: Vec<IpAddr>,
    container: Option<String>,
    /// etcd's container has been created, and its program has not begun.
    is_starting: bool,
}

impl Running {
    /// Reads the output of `lab/find-pod.sh`.
    fn parse(output: &str) -> Self {
        let mut running = Self::default();
        for line in output.lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["sandbox", ref addresses @ ..] => {
                    let mut addresses: Vec<IpAddr> = addresses.iter().copied().filter_map(routable_address).collect();
                    addresses.sort_unstable();
                    addresses.dedup();
                    running = Self { addresses, ..Self::default() };
                }
                ["running", container] => running.container = Some(container.to_owned()),
                ["starting"] => running.is_starting = true,
                _ => {}
            }
        }
        running
    }

    /// Returns `reported`, with its addresses and container replaced by those found on the node.
    fn correct(&self, reported: &Member) -> Member {
        let (address, second_address) = match self.addresses[..] {
            // The node may use a runtime other than containerd, so fall back to the kubelet's report.
            [] if reported.container.is_some() => return reported.clone(),
            [] => (None, None),
            [only] => (Some(only), None),
            [ipv4 @ IpAddr::V4(_), ipv6 @ IpAddr::V6(_)] if reported.address != Some(ipv6) => (Some(ipv4), Some(ipv6)),
            // A pod on the host's network sees all the addresses of its node.
            _ => (reported.address, reported.second_address),
        };
        // If the node showed no container but the address matches, use the container that the kubelet reports.
        // Otherwise that container would escape the fault.
        let reported_here = reported.container.clone().filter(|_| address.is_some() && address == reported.address);
        Member { address, second_address, container: self.container.clone().or(reported_here), ..reported.clone() }
    }
}

/// Parses an address that `lab/find-pod.sh` prints. Returns `None` for a loopback or link-local address.
fn routable_address(text: &str) -> Option<IpAddr> {
    let address = match u128::from_str_radix(text, 16) {
        Ok(bits) => Some(Ipv6Addr::from_bits(bits)).filter(|address| !address.is_unicast_link_local())?.into(),
        Err(_) => text.parse::<IpAddr>().ok()?,
    };
    (!address.is_loopback()).then_some(address)
}

/// A node's latest answer about one pod.
#[derive(Clone)]
struct NodeAnswer {
    reported: Member,
    /// `None` while the node is off.
    found: Option<Located>,
    /// The node's list of containers at the time of the answer. A change to the list makes the answer stale. `None` if
    /// etcd is about to start, because that start will not change the list.
    tasks: Option<String>,
    checked: Instant,
}

async fn list_tasks(shell: &dyn Shell) -> Result<String> {
    shell.run(&format!("echo {TASKS}/*/init.pid")).await
}

impl NodeAnswer {
    async fn query(context: &FollowContext, reported: Member) -> Result<Self> {
        let checked = Instant::now();
        let Some(shell) = context.tracker.node_shell(reported.node.as_deref().unwrap_or_default()).await? else {
            return Ok(Self { reported, found: None, tasks: None, checked });
        };
        let tasks = list_tasks(&*shell).await?;
        let arguments =
            [TASKS, &reported.namespace, &reported.name, context.tracker.etcd_container()].map(quote).join(" ");
        let script = format!("set -- {arguments}\n{}", embedded::text("lab/find-pod.sh"));
        let running = Running::parse(&shell.run(&script).await?);
        let found = Some(Located { member: running.correct(&reported), shell });
        Ok(Self { reported, found, tasks: (!running.is_starting).then_some(tasks), checked })
    }

    /// Whether the answer still holds. This is far cheaper than asking again.
    async fn is_still_true(&mut self) -> bool {
        let is_recent = self.checked.elapsed() < RECHECK_EVERY;
        let Some(found) = &self.found else { return is_recent };
        if is_recent && found.member.container.is_some() && found.member == self.reported {
            return true;
        }
        self.checked = Instant::now();
        self.tasks.is_some() && list_tasks(&*found.shell).await.ok() == self.tasks
    }
}

#[derive(Default)]
pub(in crate::faults) struct Locator {
    answers: Vec<NodeAnswer>,
}

impl Locator {
    /// Returns each `reported` pod that is on a running node. Also returns pods from earlier calls that are no longer
    /// reported but still run, because a force-deleted pod's processes outlive its API object.
    pub async fn locate(&mut self, context: &FollowContext, mut reported: Vec<Member>) -> Result<Vec<Located>> {
        reported.retain(|pod| pod.node.is_some());
        for earlier in self.answers.iter().filter_map(|answer| answer.found.as_ref()) {
            let earlier = &earlier.member;
            let is_reported = reported.iter().any(|pod| pod.name == earlier.name && pod.node == earlier.node);
            if !is_reported && earlier.address.is_some() {
                reported.push(Member { container: None, ..earlier.clone() });
            }
        }
        let mut answers = Vec::new();
        for pod in reported {
            if let Some(mut known) = self.answers.iter().find(|known| known.reported == pod).cloned()
                && known.is_still_true().await
            {
                answers.push(known);
            } else {
                answers.push(NodeAnswer::query(context, pod).await?);
            }
        }
        self.answers = answers;
        Ok(self.answers.iter().filter_map(|answer| answer.found.clone()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn corrected(output: &str, reported_container: Option<&str>) -> String {
        let reported = Member {
            address: Some([10, 0, 0, 1].into()),
            container: reported_container.map(str::to_owned),
            ..Member::default()
        };
        let member = Running::parse(output).correct(&reported);
        format!("{:?} {:?}", member.address, member.container)
    }

    #[test]
    fn the_newest_sandbox_counts_and_an_older_pods_container_does_not() {
        let old = "sandbox 10.0.0.1 127.0.0.1\nrunning old\n";
        let new = format!("{old}sandbox 127.0.0.0 10.0.0.2 10.0.0.2\n");
        assert_eq!(corrected(&new, Some("old")), "Some(10.0.0.2) None");
        assert_eq!(corrected(&format!("{new}running new\n"), None), r#"Some(10.0.0.2) Some("new")"#);
    }

    #[test]
    fn a_new_pod_is_found_with_its_address_in_each_family() {
        let found = |ipv4: &str| {
            let ipv6 = ["::1", "fe80::5", "fd12::8302"].map(|text| text.parse::<Ipv6Addr>().unwrap().to_bits());
            let output = format!("sandbox 127.0.0.1 {ipv4} {}", ipv6.map(|bits| format!("{bits:032x}")).join(" "));
            format!("{:?}", Vec::from_iter(Running::parse(&output).correct(&Member::default()).addresses()))
        };
        assert_eq!(found(""), "[fd12::8302]");
        assert_eq!(found("10.0.0.2 10.0.0.2"), "[10.0.0.2, fd12::8302]");
    }

    #[test]
    fn only_the_log_of_the_running_container_shows_that_it_has_served() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name).display().to_string();
        let write = |name: &str, text: &str| {
            std::fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
            std::fs::write(path(name), text).unwrap();
        };
        let has_served = || {
            let script = has_served_script(&path("config.json"), &path("ns_pod_"), "etcd");
            !std::process::Command::new("sh").args(["-ec", &script]).output().unwrap().stdout.is_empty()
        };
        let served = "ready to serve client requests\n";
        write("config.json", r#"{"io.kubernetes.cri.sandbox-uid":"new"}"#);
        write("ns_pod_new/etcd/10.log", "starting\n");
        write("ns_pod_new/etcd/9.log", served);
        write("ns_pod_old/etcd/11.log", served);
        assert!(!has_served());
        write("ns_pod_new/etcd/10.log", served);
        assert!(has_served());
    }

    #[test]
    fn a_pod_that_its_node_no_longer_has_gives_up_its_address() {
        assert_eq!(corrected("", None), "None None");
    }

    #[test]
    fn the_kubelets_report_stands_where_the_node_says_too_little() {
        assert_eq!(corrected("sandbox 10.0.0.1", Some("a")), r#"Some(10.0.0.1) Some("a")"#);
        assert_eq!(corrected("", Some("a")), r#"Some(10.0.0.1) Some("a")"#);
        assert_eq!(corrected("sandbox 10.9.0.1 10.0.0.1\nrunning a", None), r#"Some(10.0.0.1) Some("a")"#);
    }
}
