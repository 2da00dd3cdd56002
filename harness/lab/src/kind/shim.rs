//! A wrapper around the `docker` program. kind finds the wrapper first on its `PATH`, and the wrapper adds the lab's
//! settings to each node.

use super::record::ClusterRecord;
use super::{ClusterSpec, network_policy, node_network};
use crate::agents::LoopDisk;
use crate::backend::NODE_DISK;
use crate::docker::{Docker, NO_RESOLVER};
use crate::host::{command, embedded};
use crate::kubernetes::kind_nodes::{API_PORT, write_with_mode};
use anyhow::{Context, Result};
use std::fs;
use std::net::IpAddr;
use std::path::Path;

const SHELL: &str = "/bin/sh";
/// These flags give a node what it needs on a host where `--privileged` does not work.
const INSTEAD_OF_PRIVILEGED: [&str; 5] = [
    "--cap-add=ALL",
    "--cap-drop=SYS_RESOURCE",
    "--security-opt=systempaths=unconfined",
    "--device-cgroup-rule=a *:* rwm",
    "--device=/dev/kmsg",
];
/// A node can reach no proxy. kind would pass these on from its environment, and `docker run` sets each from its
/// `config.json` unless it is given. Each also has a form in lower case.
pub(super) const PROXY_VARIABLES: [&str; 5] = ["HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY"];

/// Creates `folder` with the wrapper, and with the files from which the wrapper reads each node's command and flags.
pub(super) async fn write(folder: &Path, docker: &Docker, record: &ClusterRecord, spec: &ClusterSpec) -> Result<()> {
    fs::create_dir(folder)?;
    write_with_mode(&folder.join("docker"), 0o700, embedded::text("lab/docker-shim.sh"))?;
    let real_docker = command::find("docker").context("kind needs the `docker` program, which is not on the PATH")?;
    // A link would change the program's name, by which a snap's launcher decides what to run.
    fs::write(folder.join("real-docker"), std::path::absolute(real_docker)?.as_os_str().as_encoded_bytes())?;

    // A node runs the lab's start scripts, the last of which runs the image's own command.
    let image_config = docker.api.inspect_image(&spec.node_image.id).await?.config.unwrap_or_default();
    let scripts = node_network::start_scripts(spec).into_iter().flat_map(|script| [SHELL, "-c", script, "node-start"]);
    // The first word is the container's entrypoint.
    let mut node_command: Vec<String> = scripts.skip(1).map(str::to_owned).collect();
    node_command.extend(image_config.entrypoint.unwrap_or_default());
    node_command.extend(image_config.cmd.unwrap_or_default());
    write_nul_terminated(&folder.join("command"), node_command)?;

    // Before Docker 23, `--privileged` requests every capability, and fails if the host lacks one.
    let privileges: &[&str] = if docker.is_at_least(23).await? { &["--privileged"] } else { &INSTEAD_OF_PRIVILEGED };
    // An older daemon derives the MAC address from the IP address, and a newer `docker` program refuses to send it one.
    let needs_mac_address = docker.is_at_least(28).await?;
    let labels: Vec<String> = docker.labels().iter().map(|(key, value)| format!("{key}={value}")).collect();
    for (index, node) in record.nodes.iter().enumerate() {
        let mut arguments = vec![
            format!("--entrypoint={SHELL}"),
            format!("--dns={NO_RESOLVER}"),
            // Without a default route, the entrypoint of `kindest/node` needs this name to resolve.
            format!("--add-host=host.docker.internal:{}", record.network.address(254)),
            format!("--mount=type=volume,dst=/var,volume-label={}", labels.join(",volume-label=")),
            // If the API server's port is not published, kind reads the port from this label.
            format!("--label=desktop.docker.io/ports/{API_PORT}/tcp=127.0.0.1:{API_PORT}"),
        ];
        if spec.has_power_cuts {
            arguments.push(format!("--mount=type=volume,src={},dst={NODE_DISK}", LoopDisk::of(&node.name).volume()));
        }
        if needs_mac_address {
            arguments.push(format!("--mac-address={}", mac_address(index)));
        }
        if node.worker {
            // With Docker's nftables backend, the entrypoint of `kindest/node` cuts the node off from Docker's resolver.
            let control_plane = record.control_plane()?;
            arguments.push(format!("--add-host={}:{}", control_plane.name, control_plane.address));
        }
        let address_flag = |address: IpAddr| format!("--{}={address}", if address.is_ipv4() { "ip" } else { "ip6" });
        arguments.extend(node.addresses().map(address_flag));
        let mut variables = node_network::ipv6_variables(&record.network, index);
        variables
            .extend(PROXY_VARIABLES.iter().flat_map(|name| [format!("{name}="), format!("{}=", name.to_lowercase())]));
        if spec.policy_image.is_some() {
            variables.extend(network_policy::node_variables(&record.network));
        }
        arguments.extend(variables.iter().map(|variable| format!("--env={variable}")));
        arguments.extend(labels.iter().map(|label| format!("--label={label}")));
        arguments.extend(privileges.iter().map(|&flag| flag.to_owned()));
        write_nul_terminated(&folder.join(format!("{}.arguments", node.name)), arguments)?;
    }
    Ok(())
}

/// From Docker 28 on, a container gets a new random address at each start unless it is given one. The other nodes would then
/// keep stale ARP entries for the pods of a node that restarts.
fn mac_address(index: usize) -> String {
    // The first byte marks the address as locally administered. It need only be unique in the lab's network.
    format!("02:71:00:00:00:{index:02x}")
}

fn write_nul_terminated(path: &Path, words: Vec<String>) -> std::io::Result<()> {
    fs::write(path, words.into_iter().map(|word| word + "\0").collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    #[test]
    fn proxies_that_kind_passes_do_not_override_a_nodes_own_arguments() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        fs::write(path("docker"), embedded::text("lab/docker-shim.sh")).unwrap();
        fs::write(path("real-docker"), "echo").unwrap();
        write_nul_terminated(&path("command"), vec!["init".to_owned()]).unwrap();
        write_nul_terminated(&path("node.arguments"), vec!["--env=HTTP_PROXY=".to_owned()]).unwrap();

        let from_kind = "run --name node -e HTTP_PROXY=http://proxy -e no_proxy=.svc -e KUBECONFIG=admin.conf image";
        let output = Command::new("bash").arg(path("docker")).args(from_kind.split(' ')).output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        let wanted = "run --name node --env=HTTP_PROXY= -e KUBECONFIG=admin.conf image init";
        assert_eq!(printed.lines().next(), Some(wanted));
    }
}
