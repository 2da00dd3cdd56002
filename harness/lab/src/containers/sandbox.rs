//! A sandbox is the container that outlives a program. It holds the program's address, its volume and the fault tools.

use super::resources::{LabResources, Slot};
use crate::agents::{LoopDisk, SharedWith};
use crate::backend::{CommandOutcome, MEMBER_DISK, Shell as _, write_files_script};
use crate::docker::{NO_RESOLVER, REMOVE_IPV6_DEFAULT_ROUTE, Shell};
use crate::images::Image;
use crate::record::Member;
use anyhow::Result;
use quorate_judge::history::Role;
use quorate_spec::{IpFamily, NAMESPACE, Size};
use std::collections::HashMap;
use std::time::Duration;
use testcontainers::bollard::models::{
    ContainerCreateBody, HostConfig, Mount, MountType, MountVolumeOptions, MountVolumeOptionsDriverConfig,
};

/// Starts a sandbox for `host`, with the lab's shared files and `own_files`.
pub(super) async fn start(
    lab: &LabResources,
    host: &Member,
    role: Role,
    own_files: &[(String, String)],
) -> Result<Shell> {
    let body = ContainerCreateBody {
        image: Some(lab.tools.id.clone()),
        hostname: Some(host.name.clone()),
        networking_config: host.address.map(|address| lab.network.attach_with_address(address)),
        ..Default::default()
    };
    let mut mounts = vec![volume(lab, "/lab", None)];
    if role == Role::Member && lab.disk.is_some() && !lab.has_power_cuts {
        mounts.push(volume(lab, MEMBER_DISK, lab.disk));
    }
    let host_config = HostConfig {
        network_mode: Some(lab.network.name.clone()),
        dns: Some(vec![NO_RESOLVER.to_owned()]),
        mounts: Some(mounts),
        // Docker turns IPv6 on for eth0 alone, and a shaper's tunnel device needs it too.
        sysctls: lab
            .network
            .ipv6_subnet
            .map(|_| [("net.ipv6.conf.all.disable_ipv6".to_owned(), "0".to_owned())].into()),
        ..Default::default()
    };
    let name = format!("quorate-{}-{}-sandbox", lab.docker.run, host.name);
    let shell = Shell::start(&lab.docker, Some(&name), body, host_config).await?;

    let mut files: Vec<(String, String)> = lab.shared_files.lock().clone().into_iter().collect();
    files.extend_from_slice(own_files);
    // Docker's own resolver would answer PTR queries itself, and so hide a broken reverse zone.
    let network = format!("{}; printf '{}' >/etc/resolv.conf", isolation_script(lab), resolv_conf(lab, role));
    shell.run(&format!("{network}; mkdir -p {MEMBER_DISK}\n{}", write_files_script(&files))).await?;
    if role == Role::Member && lab.has_power_cuts {
        let shared = SharedWith { container: &shell.container, folder: MEMBER_DISK };
        let owner = format!("quorate-{}-{}", lab.docker.run, host.name);
        let disk = LoopDisk::create(&lab.images, &owner, lab.disk.map(|size| size.0), Some(shared)).await?;
        lab.loop_disks.lock().insert(shell.container.clone(), disk);
    }
    Ok(shell)
}

/// Returns a script that removes the default routes, and in an IPv6 lab the IPv4 address that Docker has assigned.
fn isolation_script(lab: &LabResources) -> String {
    let remove_ipv4_route = "ip -4 route del default 2>/dev/null || true";
    match lab.network.family {
        IpFamily::Ipv4 => remove_ipv4_route.to_owned(),
        IpFamily::Ipv6 => format!("{REMOVE_IPV6_DEFAULT_ROUTE}; ip -4 address flush dev eth0"),
        IpFamily::Dual => format!("{remove_ipv4_route}; {REMOVE_IPV6_DEFAULT_ROUTE}"),
    }
}

fn resolv_conf(lab: &LabResources, role: Role) -> String {
    if role == Role::Dns {
        // A `forward` to /etc/resolv.conf must reach neither CoreDNS itself nor Docker's resolver.
        return format!("nameserver {}\n", lab.address(Slot::Unused));
    }
    let domain = &lab.domain;
    format!("nameserver {}\nsearch {NAMESPACE}.svc.{domain} svc.{domain} {domain}\n", lab.address(Slot::Dns))
}

/// Returns a Docker volume, in memory if it has a `size`. Unlike a container's own tmpfs, a volume can be shared with
/// the program's container.
fn volume(lab: &LabResources, target: &str, size: Option<Size>) -> Mount {
    let in_memory = |size: Size| {
        let options = [("type", "tmpfs".to_owned()), ("device", "tmpfs".to_owned()), ("o", format!("size={}", size.0))];
        let options: HashMap<String, String> = options.map(|(key, value)| (key.to_owned(), value)).into();
        MountVolumeOptionsDriverConfig { name: Some("local".to_owned()), options: Some(options) }
    };
    let options = MountVolumeOptions {
        labels: Some(lab.docker.labels()),
        driver_config: size.map(in_memory),
        ..Default::default()
    };
    Mount {
        target: Some(target.to_owned()),
        typ: Some(MountType::VOLUME),
        volume_options: Some(options),
        ..Default::default()
    }
}

/// Runs a command with a sandbox's network and volume, and waits until the command exits.
pub(super) async fn run_command(
    lab: &LabResources,
    sandbox: &dyn crate::backend::Shell,
    image: &Image,
    command: &[String],
    limit: Duration,
) -> Result<CommandOutcome> {
    let host_config = HostConfig {
        network_mode: Some(format!("container:{}", sandbox.container())),
        volumes_from: Some(vec![sandbox.container().to_owned()]),
        mounts: lab.mounts_beside(sandbox.container()),
        ..Default::default()
    };
    let body = ContainerCreateBody {
        // Before 3.4, etcdctl uses the v2 API by default.
        env: Some(vec!["ETCDCTL_API=3".to_owned()]),
        user: Some("0".to_owned()),
        working_dir: Some("/lab".to_owned()),
        host_config: Some(host_config),
        ..Default::default()
    };
    lab.docker.run_once(&image.id, command, body, limit).await
}
