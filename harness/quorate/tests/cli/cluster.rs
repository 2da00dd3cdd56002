//! A kind cluster that tests use as if it were a user's cluster.

use crate::docker::docker;
use crate::test_dir::{TestDir, repository_path};

pub struct Cluster {
    pub dir: TestDir,
    /// The cluster's name in kind.
    pub name: String,
    /// The image that contains the `quorate` program. It is already loaded on the nodes.
    pub relay_image: String,
}

impl Cluster {
    /// Starts a cluster from a kind config, and saves the administrator's kubeconfig as the file `admin`.
    pub fn up(mut dir: TestDir, config: &str) -> Self {
        dir.use_own_cache();
        let status = dir.run(&format!("lab up --config {config}")).assert_exit(0, &[]).stdout;
        let name = status.split(' ').next().unwrap().to_owned();
        let (_, kubeconfig) = status.trim().rsplit_once("KUBECONFIG=").unwrap();
        std::fs::copy(kubeconfig, dir.path("admin")).unwrap();
        let relay_image = dir.image_name("operator");
        Self { dir, name, relay_image }
    }

    /// Runs a shell script on the control-plane node, which has `kubectl`, and returns its standard output.
    pub fn sh(&self, script: &str) -> String {
        let node = format!("{}-control-plane", self.name);
        docker(&["exec", "--env=KUBECONFIG=/etc/kubernetes/admin.conf", &node, "sh", "-ec", script])
    }

    /// Applies `rbac_files` from `rbac/`, and creates a user who is in `group` and in no other.
    /// The user's kubeconfig is saved in a file named after the group.
    pub fn add_user(&self, group: &str, rbac_files: &[&str]) {
        for file in rbac_files {
            let manifest = std::fs::read_to_string(repository_path(&format!("rbac/{file}.yaml"))).unwrap();
            self.sh(&format!("kubectl apply -f - <<'END'\n{manifest}END"));
        }
        let command =
            format!("kubeadm kubeconfig user --client-name {group} --org {group} --config /kind/kubeadm.conf");
        let kubeconfig = self.sh(&command);
        // The server address that kubeadm writes works only inside the cluster.
        let admin_kubeconfig = self.dir.read("admin");
        self.dir.write(group, kubeconfig.replace(server_line(&kubeconfig), server_line(&admin_kubeconfig)));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.dir.enable_docker();
        self.dir.run("lab down");
    }
}

fn server_line(kubeconfig: &str) -> &str {
    kubeconfig.lines().find(|line| line.contains("server:")).unwrap()
}
