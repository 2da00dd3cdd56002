//! A kind lab that stands in for a user's cluster.

use crate::desk::{Desk, docker};

pub struct Cluster {
    pub desk: Desk,
    /// As kind knows it.
    pub name: String,
    /// Quorate's own, which the nodes have.
    pub image: String,
}

impl Cluster {
    /// The administrator's kubeconfig is the file `admin`.
    pub fn up(mut desk: Desk, config: &str) -> Self {
        desk.use_own_cache();
        let said = desk.run(&format!("lab up --config {config}")).ends(0, &[]).stdout;
        std::fs::copy(said.trim().rsplit_once("KUBECONFIG=").unwrap().1, desk.path("admin")).unwrap();
        let image = desk.run("images operator").stdout.split_whitespace().nth(1).unwrap().to_owned();
        Self { name: said.split(' ').next().unwrap().to_owned(), image, desk }
    }

    /// Runs a script on the control plane, which has `kubectl`.
    pub fn sh(&self, script: &str) -> String {
        docker(&[
            "exec",
            "--env=KUBECONFIG=/etc/kubernetes/admin.conf",
            &format!("{}-control-plane", self.name),
            "sh",
            "-ec",
            script,
        ])
    }

    /// Applies files of `rbac/`, and writes a kubeconfig, named after the group, for a user who is in it alone.
    pub fn admit(&self, group: &str, files: &[&str]) {
        for file in files {
            let text =
                std::fs::read_to_string(format!("{}/../../rbac/{file}.yaml", env!("CARGO_MANIFEST_DIR"))).unwrap();
            self.sh(&format!("kubectl apply -f - <<'END'\n{text}END"));
        }
        let server = |config: &str| config.lines().find(|line| line.contains("server:")).unwrap().to_owned();
        let config = self
            .sh(&format!("kubeadm kubeconfig user --client-name {group} --org {group} --config /kind/kubeadm.conf"));
        self.desk.write(group, config.replace(&server(&config), &server(&self.desk.read("admin"))));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.desk.environment.retain(|(name, _)| *name != "DOCKER_HOST");
        self.desk.run("lab down");
    }
}
