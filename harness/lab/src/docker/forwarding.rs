//! Refuses an IPv6 network if creating it would change a setting of the user's host.
//!
//! Unless it runs with `--ip-forward=false`, Docker turns IPv6 forwarding on for every interface when it creates such a
//! network, and never turns it off. The host then ignores router advertisements, and can lose its IPv6 default route.
//! Docker's API does not report that flag. A daemon without it also turns IPv4 forwarding on, which can be seen.

use super::Docker;
use crate::host::network::{forwards_ipv4, forwards_ipv6};
use crate::host::platform::kernel_release;
use anyhow::{Result, bail};
use testcontainers::bollard::models::SystemInfo;

/// The forwarding settings of the network namespace that the daemon runs in.
#[derive(Clone, Copy)]
struct Forwarding {
    ipv4: bool,
    /// `None` if this process is in another network namespace, and so cannot read the setting.
    ipv6: Option<bool>,
}

/// Fails if the daemon may turn IPv6 forwarding on in the user's host. `shares_network` is true if the daemon's bridges
/// are in this process's network namespace.
///
/// The daemon must have created an IPv4 network before, because Docker 28 turns IPv4 forwarding on only then.
pub(super) async fn check_host_is_unaffected(docker: &Docker, shares_network: bool) -> Result<()> {
    if shares_network {
        return check(Forwarding { ipv4: forwards_ipv4()?, ipv6: Some(forwards_ipv6()?) });
    }
    let info = docker.api.info().await?;
    if has_own_network_stack(&info, &kernel_release()) {
        return Ok(());
    }
    check(Forwarding { ipv4: info.ipv4_forwarding.unwrap_or(true), ipv6: None })
}

/// True if the daemon is rootless or in a virtual machine. Under WSL 2, Docker Desktop has the user's own kernel.
fn has_own_network_stack(info: &SystemInfo, own_kernel: &str) -> bool {
    info.kernel_version.as_deref().is_some_and(|kernel| kernel != own_kernel)
        || info.operating_system.as_deref().is_some_and(|system| system.contains("Docker Desktop"))
        || info.security_options.iter().flatten().any(|option| option == "name=rootless")
}

fn check(forwarding: Forwarding) -> Result<()> {
    const RISK: &str = "for an `ip-family` with IPv6, Docker would turn on its host's IPv6 forwarding and leave it on, \
                        which can cost the host its IPv6 default route";
    match (forwarding.ipv4, forwarding.ipv6) {
        (false, _) | (true, Some(true)) => Ok(()),
        (true, Some(false)) => bail!(
            "{RISK}. Use a Docker in a virtual machine, or turn forwarding on yourself: set \
             `net.ipv6.conf.INTERFACE.accept_ra=2` for each interface that relies on the kernel's handling of router \
             advertisements, and then run `sysctl -w net.ipv6.conf.all.forwarding=1 net.ipv6.conf.default.forwarding=1`"
        ),
        (true, None) => bail!(
            "{RISK}. Quorate cannot see from its network namespace whether forwarding is on already; run Quorate on \
             Docker's host, or in a container with `--network host`"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ipv6_is_refused_if_the_daemon_manages_forwarding_and_it_is_not_known_to_be_on() {
        let outcome = |ipv4, ipv6| check(Forwarding { ipv4, ipv6 }).map_err(|error| error.to_string());
        assert!(outcome(false, Some(false)).is_ok());
        assert!(outcome(false, None).is_ok());
        assert!(outcome(true, Some(true)).is_ok());
        assert!(outcome(true, Some(false)).unwrap_err().contains("accept_ra=2"));
        assert!(outcome(true, None).unwrap_err().contains("--network host"));
    }

    #[test]
    fn a_daemon_that_is_rootless_or_in_a_virtual_machine_is_not_the_host() {
        let native = SystemInfo { kernel_version: Some("6.1.0".to_owned()), ..Default::default() };
        assert!(!has_own_network_stack(&native, "6.1.0"));
        assert!(has_own_network_stack(&native, "6.8.0"));
        let desktop = SystemInfo { operating_system: Some("Docker Desktop".to_owned()), ..native.clone() };
        assert!(has_own_network_stack(&desktop, "6.1.0"));
        let rootless = SystemInfo { security_options: Some(vec!["name=rootless".to_owned()]), ..native };
        assert!(has_own_network_stack(&rootless, "6.1.0"));
    }
}
