//! Podman's imitation of Docker's API, against a mock of it on loopback.

use crate::http_server::{Response, serve};
use crate::test_dir::TestDir;

/// The start of Podman 4.3.1's answer to `/version`.
const VERSION: &str = r#"{"Components": [{"Name": "Podman Engine", "Version": "4.3.1"}], "ApiVersion": "1.41"}"#;

#[test]
fn podman_is_refused_by_name() {
    let mut dir = TestDir::without_docker();
    let url = serve(|_| Response { status: 200, body: VERSION.into() });
    dir.environment.push(("DOCKER_HOST", url.replace("http:", "tcp:")));
    dir.run("run quorum/leader-kill").assert_exit(3, &["the Docker socket is Podman's"]);
    // Without mmdebstrap, `doctor` asks no Debian mirror.
    dir.environment.push(("PATH", dir.path("empty").display().to_string()));
    dir.run("doctor").assert_exit(3, &["is Podman's", "install Docker Engine"]);
}
