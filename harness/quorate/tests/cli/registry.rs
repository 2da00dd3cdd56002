//! Pulling images and downloading packages. The registry and the mirror are servers on loopback.

use crate::docker::docker;
use crate::test_dir::{TestDir, finish};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

const SCENARIO: &str = "name: a\nlab: containers\netcd: {members: 1}\nworkload: none\nsteps: [expect: {quorum: true}]";

pub struct Registry {
    process: Child,
    pub address: String,
}

impl Registry {
    pub fn start(dir: &TestDir) -> Self {
        let storage = dir.path("blobs");
        dir.write(
            "registry.yml",
            format!(
                "version: 0.1\nstorage: {{filesystem: {{rootdirectory: {storage:?}}}}}\nhttp: {{addr: '127.0.0.1:0'}}\n"
            ),
        );
        let mut command = Command::new("docker-registry");
        command.arg("serve").arg(dir.path("registry.yml")).env("OTEL_TRACES_EXPORTER", "none");
        let mut child = command
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .expect("Debian's docker-registry is installed");
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = lines.find_map(|line| {
            let (_, rest) = line.split_once("listening on ")?;
            rest.split('"').next().map(str::to_owned)
        });
        // Keeps reading the log, as a full pipe would block the registry.
        std::thread::spawn(move || lines.count());
        Self { process: child, address: address.expect("the registry logs its address") }
    }

    /// Pushes a local image, and returns its name as `REPOSITORY@DIGEST`. Docker does not keep that name.
    pub fn push(&self, image: &str, repository: &str) -> String {
        let repository = format!("{}/{repository}", self.address);
        docker(&["tag", image, &repository]);
        let output = docker(&["push", &repository]);
        docker(&["rmi", &repository]);
        let digest = output.split_whitespace().find(|word| word.starts_with("sha256:")).unwrap();
        format!("{repository}@{digest}")
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[test]
#[ignore = "needs docker-registry"]
fn images_come_from_a_registry_prefix_a_local_name_or_an_archive() {
    let dir = TestDir::with_docker();
    let registry = Registry::start(&dir);
    let prefix = &registry.address;
    let etcd = dir.image_name("etcd");
    let coredns = dir.image_name("coredns");
    let official_etcd = format!("{prefix}/gcr.io/etcd-development/etcd:v3.5.16");
    // This tag claims 3.9.9, but the image is 3.5.16.
    let mislabelled_etcd = format!("{prefix}/gcr.io/etcd-development/etcd:v3.9.9");
    let official_coredns = format!("{prefix}/registry.k8s.io/coredns/coredns:v1.8.4");
    let custom_etcd = format!("{prefix}/mine:1");
    let pushed =
        [(&etcd, &official_etcd), (&etcd, &mislabelled_etcd), (&coredns, &official_coredns), (&etcd, &custom_etcd)];
    for (image, name) in pushed {
        docker(&["tag", image, name]);
        docker(&["push", "--quiet", name]);
        docker(&["rmi", name]);
    }
    docker(&["save", "--output", dir.path("etcd.tar").to_str().unwrap(), &etcd]);
    dir.write("a.yaml", SCENARIO);

    for (flags, expected_image) in [
        ("--images upstream", &official_etcd),
        (&format!("--image etcd={prefix}/mine:1"), &custom_etcd),
        (&format!("--set etcd.image={etcd}"), &etcd),
        ("--set etcd.image=archive:etcd.tar", &etcd),
    ] {
        dir.run(&format!("run a.yaml --registry {prefix} {flags}")).assert_exit(0, &[]);
        assert!(dir.report_rows()[0]["images"]["etcd"].as_str().unwrap().starts_with(expected_image), "{flags}");
    }

    dir.run(&format!("run a.yaml --registry {prefix} --set etcd.version=3.9.9"))
        .assert_exit(3, &[&format!("pulling {mislabelled_etcd}"), "runs etcd 3.5.16"]);
    dir.run(&format!("run a.yaml --registry {prefix} --set etcd.version=3.9.8"))
        .assert_exit(3, &["cannot get etcd 3.9.8", "the catalogue has"]);
    for (_, name) in pushed {
        docker(&["rmi", name]);
    }
}

/// Removes the etcd image of this version and gives the program an empty cache, so that it has to download the package.
pub fn remove_image_and_cache(dir: &mut TestDir, version: &str) {
    let pattern = format!("localhost/quorate/etcd-*:v{version}");
    for image in docker(&["images", "--format", "{{.Repository}}:{{.Tag}}", &pattern]).lines() {
        docker(&["rmi", image]);
    }
    dir.environment.push(("QUORATE_CACHE", dir.path("cache").display().to_string()));
}

#[test]
fn a_mirror_in_rattlers_config_is_used_and_a_tampered_download_is_refused() {
    let mut dir = TestDir::with_docker();
    remove_image_and_cache(&mut dir, "3.1.12");
    let mirror = TcpListener::bind("127.0.0.1:0").unwrap();
    let channel = rattler_conda_types::Channel::from_str(
        "conda-forge",
        &rattler_conda_types::ChannelConfig::default_with_root_dir(".".into()),
    )
    .unwrap();
    dir.write(
        "config/rattler/config.toml",
        format!("[mirrors]\n\"{}\" = [\"http://{}/forge\"]\n", channel.base_url, mirror.local_addr().unwrap()),
    );
    dir.environment
        .extend([("XDG_CONFIG_HOME", dir.path("config").display().to_string()), ("NO_PROXY", "127.0.0.1".to_owned())]);
    std::thread::spawn(move || {
        let (mut client, _) = mirror.accept().unwrap();
        BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
        client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\ntampered").unwrap();
    });
    dir.run("images etcd=3.1.12").assert_exit(3, &["cannot download etcd-3.1.12", "but the catalogue has"]);
}

#[test]
#[ignore = "downloads packages into an empty cache"]
fn after_a_killed_build_two_concurrent_builds_give_one_working_image() {
    let mut dir = TestDir::with_docker();
    remove_image_and_cache(&mut dir, "3.3.15");
    let mut killed = dir.start_until("images etcd=3.3.15", "downloading etcd");
    killed.kill().and_then(|()| killed.wait()).unwrap();

    let [one, other] = [dir.start("images etcd=3.3.15"), dir.start("images etcd=3.3.15")]
        .map(|child| finish(child).assert_exit(0, &[]));
    assert_eq!(one.stdout, other.stdout);
    assert_eq!((one.output + &other.output).matches("building the etcd image").count(), 1);
    assert_eq!(std::fs::read_dir(dir.path("cache/partial")).unwrap().count(), 0);
    dir.write("a.yaml", SCENARIO);
    dir.run("run a.yaml --set etcd.version=3.3.15").assert_exit(0, &[]);
}
