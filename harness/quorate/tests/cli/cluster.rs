//! A kind lab that stands in for a user's cluster.

use crate::docker::docker;
use crate::test_dir::TestDir;

pub struct Cluster {
    pub dir: TestDir,
    /// As kind knows it.
    pub name: String,
    /// Quorate's own, which the nodes have.
    pub image: String,
}

impl Cluster {
    /// The administrator's kubeconfig is the file `admin`.
    pub fn up(mut dir: TestDir, config: &str) -> Self {
        dir.use_own_cache();
        let output = dir.run(&format!("lab up --config {config}")).assert_exit(0, &[]).stdout;
        std::fs::copy(output.trim().rsplit_once("KUBECONFIG=").unwrap().1, dir.path("admin")).unwrap();
        let image = dir.run("images operator").stdout.split_whitespace().nth(1).unwrap().to_owned();
        Self { name: output.split(' ').next().unwrap().to_owned(), image, dir }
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
        self.dir.write(group, config.replace(&server(&config), &server(&self.dir.read("admin"))));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.dir.environment.retain(|(name, _)| *name != "DOCKER_HOST");
        self.dir.run("lab down");
    }
}
