//! Images that are not built here. Every pull is from a registry on loopback.

use crate::desk::{Desk, docker, finish};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

const SCENARIO: &str = "name: a\nlab: containers\netcd: {members: 1}\nworkload: none\nsteps: [expect: {quorum: true}]";

struct Registry(Child, String);

impl Registry {
    fn start(desk: &Desk) -> Self {
        let storage = desk.path("blobs");
        desk.write(
            "registry.yml",
            format!(
                "version: 0.1\nstorage: {{filesystem: {{rootdirectory: {storage:?}}}}}\nhttp: {{addr: '127.0.0.1:0'}}\n"
            ),
        );
        let mut command = Command::new("docker-registry");
        command.arg("serve").arg(desk.path("registry.yml")).env("OTEL_TRACES_EXPORTER", "none");
        let mut child = command
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .expect("Debian's docker-registry is installed");
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = lines.find_map(|line| Some(line.split_once("listening on ")?.1.split('"').next()?.to_owned()));
        std::thread::spawn(move || lines.count());
        Self(child, address.expect("the registry says where it listens"))
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn built(desk: &Desk, component: &str) -> String {
    desk.run(&format!("images {component}")).ends(0, &[]).stdout.split_whitespace().last().unwrap().to_owned()
}

#[test]
#[ignore = "needs docker-registry"]
fn official_names_are_pulled_under_the_prefix_and_any_image_can_be_named() {
    let desk = Desk::with_docker();
    let registry = Registry::start(&desk);
    let (etcd, coredns, prefix) = (built(&desk, "etcd"), built(&desk, "coredns"), &registry.1);
    let official = |version: &str| format!("{prefix}/gcr.io/etcd-development/etcd:v{version}");
    let pushed = [
        (&etcd, official("3.5.16")),
        (&etcd, official("3.9.9")),
        (&coredns, format!("{prefix}/registry.k8s.io/coredns/coredns:v1.8.4")),
        (&etcd, format!("{prefix}/mine:1")),
    ];
    for (image, name) in &pushed {
        docker(&["tag", image, name]);
        docker(&["push", "--quiet", name]);
        docker(&["rmi", name]);
    }
    docker(&["save", "--output", desk.path("etcd.tar").to_str().unwrap(), &etcd]);
    desk.write("a.yaml", SCENARIO);

    for (flags, used) in [
        ("--images upstream", &pushed[0].1),
        (&format!("--image etcd={prefix}/mine:1"), &pushed[3].1),
        (&format!("--set etcd.image={etcd}"), &etcd),
        ("--set etcd.image=archive:etcd.tar", &etcd),
    ] {
        desk.run(&format!("run a.yaml --registry {prefix} {flags}")).ends(0, &[]);
        assert!(desk.rows()[0]["images"]["etcd"].as_str().unwrap().starts_with(used), "{flags}");
    }
    // The image under this name is really 3.5.16.
    desk.run(&format!("run a.yaml --registry {prefix} --set etcd.version=3.9.9"))
        .ends(3, &[&format!("pulling {}", pushed[1].1), "runs etcd 3.5.16"]);
    desk.run(&format!("run a.yaml --registry {prefix} --set etcd.version=3.9.8"))
        .ends(3, &["cannot get etcd 3.9.8", "the catalogue has"]);
    for (_, name) in &pushed {
        docker(&["rmi", name]);
    }
}

fn forget(desk: &mut Desk, version: &str) {
    for name in
        docker(&["images", "--format", "{{.Repository}}:{{.Tag}}", &format!("localhost/quorate/etcd-*:v{version}")])
            .lines()
    {
        docker(&["rmi", name]);
    }
    desk.environment.push(("QUORATE_CACHE", desk.path("cache").display().to_string()));
}

#[test]
fn a_mirror_from_rattlers_settings_is_used_and_its_download_is_verified() {
    let mut desk = Desk::with_docker();
    forget(&mut desk, "3.1.12");
    let mirror = TcpListener::bind("127.0.0.1:0").unwrap();
    let channel = rattler_conda_types::Channel::from_str(
        "conda-forge",
        &rattler_conda_types::ChannelConfig::default_with_root_dir(".".into()),
    )
    .unwrap();
    desk.write(
        "config/rattler/config.toml",
        format!("[mirrors]\n\"{}\" = [\"http://{}/forge\"]\n", channel.base_url, mirror.local_addr().unwrap()),
    );
    desk.environment
        .extend([("XDG_CONFIG_HOME", desk.path("config").display().to_string()), ("NO_PROXY", "127.0.0.1".to_owned())]);
    std::thread::spawn(move || {
        let (mut client, _) = mirror.accept().unwrap();
        BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
        client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\ntampered").unwrap();
    });
    desk.run("images etcd=3.1.12").ends(3, &["cannot download etcd-3.1.12", "but the catalogue has"]);
}

#[test]
#[ignore = "downloads packages into an empty cache"]
fn after_a_killed_build_two_builds_at_once_give_one_working_image() {
    let mut desk = Desk::with_docker();
    forget(&mut desk, "3.3.15");
    let mut killed = desk.start_until("images etcd=3.3.15", "downloading etcd");
    killed.kill().and_then(|()| killed.wait()).unwrap();

    let [one, other] =
        [desk.start("images etcd=3.3.15"), desk.start("images etcd=3.3.15")].map(|child| finish(child).ends(0, &[]));
    assert_eq!(one.stdout, other.stdout);
    assert_eq!((one.said + &other.said).matches("building the etcd image").count(), 1);
    assert_eq!(std::fs::read_dir(desk.path("cache/partial")).unwrap().count(), 0);
    desk.write("a.yaml", SCENARIO);
    desk.run("run a.yaml --set etcd.version=3.3.15").ends(0, &[]);
}
