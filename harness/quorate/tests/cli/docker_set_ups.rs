//! Docker as people have it: from a snap, behind a proxy, or with the containerd image store.

use crate::docker::docker;
use crate::test_dir::TestDir;
use serde_json::{Value, json};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

/// Puts a `docker` program on the PATH that runs `script`, and then the real program.
fn wrap_docker(dir: &mut TestDir, script: &str) {
    let path = std::env::var("PATH").unwrap();
    dir.write("bin/docker", format!("#!/bin/sh\n{script}\nPATH='{path}' exec docker \"$@\"\n"));
    std::fs::set_permissions(dir.path("bin/docker"), PermissionsExt::from_mode(0o755)).unwrap();
    dir.environment.push(("PATH", format!("{}:{path}", dir.path("bin").display())));
}

/// A snap's launcher goes by the name that it is called by, and a snap sees neither hidden folders nor the host's /tmp.
const LIKE_A_SNAP: &str = r#"
[ "${0##*/}" = docker ] || { echo "no snap is called ${0##*/}" >&2; exit 46; }
[ "$1" = exec ] || [ "$1" = run ] || for word; do
  case $word in /tmp/* | /*/.*) echo "$word: permission denied" >&2; exit 1 ;; esac
done"#;

#[test]
fn docker_from_a_snap_loads_an_image_and_restores_a_snapshot() {
    let mut dir = TestDir::with_docker();
    docker(&["save", "--output", dir.path("etcd.tar").to_str().unwrap(), &dir.image_name("etcd")]);
    wrap_docker(&mut dir, LIKE_A_SNAP);
    dir.run("run recovery/snapshot-restore --image etcd=archive:etcd.tar").assert_exit(0, &["passed, 0 failed"]);
}

#[test]
#[ignore = "slow: creates a kind cluster"]
fn nodes_start_with_docker_from_a_snap_and_need_no_proxy_resolver_or_new_mac_address() {
    let mut dir = TestDir::with_docker();
    dir.use_own_cache();
    wrap_docker(&mut dir, LIKE_A_SNAP);
    let proxy = "http://user:CANARY@127.0.0.1:9";
    let proxies = json!({"httpProxy": proxy, "httpsProxy": proxy, "ftpProxy": proxy, "allProxy": proxy});
    dir.write("docker/config.json", json!({"proxies": {"default": proxies}}).to_string());
    dir.environment.push(("DOCKER_CONFIG", dir.path("docker").display().to_string()));

    let up = dir.run("lab up");
    let workers = docker(&["ps", "--filter", "label=io.x-k8s.kind.role=worker", "--format", "{{.Names}}"]);
    let show = ["env", "cat /etc/hosts"].join("; ");
    let seen = workers.lines().next().map(|worker| {
        let mac_address =
            || docker(&["inspect", "--format", "{{range .NetworkSettings.Networks}}{{.MacAddress}}{{end}}", worker]);
        let (seen, before) = (docker(&["exec", worker, "sh", "-c", &show]), mac_address());
        docker(&["restart", "-t", "0", worker]);
        (seen, before, mac_address())
    });
    dir.run("lab down").assert_exit(0, &[]);

    up.assert_exit(0, &[]);
    let (seen, before, after) = seen.unwrap();
    assert!(!seen.contains("CANARY") && seen.contains("-control-plane\n"), "{seen}");
    assert!(before.contains(':'), "{before}");
    assert_eq!(before, after);
}

/// Stores a blob of an OCI archive, and returns its descriptor.
fn add_blob(dir: &TestDir, media_type: &str, content: &[u8]) -> Value {
    let digest = quorate_lab::cache::sha256(content).unwrap();
    dir.write(&format!("oci/blobs/sha256/{digest}"), content);
    json!({"mediaType": format!("application/vnd.oci.image.{media_type}"), "digest": format!("sha256:{digest}"), "size": content.len()})
}

/// Writes `image` to `oci.tar` as the containerd image store saves a pulled image: two platforms are listed, and one is there.
fn write_partial_archive(dir: &TestDir, image: &str, name: &str) {
    let container = docker(&["create", "--network", "none", image]);
    docker(&["export", "--output", dir.path("layer.tar").to_str().unwrap(), container.trim()]);
    docker(&["rm", container.trim()]);
    let layer = add_blob(dir, "layer.v1.tar", &std::fs::read(dir.path("layer.tar")).unwrap());
    let add_json = |media_type, value: Value| add_blob(dir, media_type, value.to_string().as_bytes());
    let inspected: Value = serde_json::from_str(&docker(&["image", "inspect", image])).unwrap();
    let architecture = &inspected[0]["Architecture"];
    let rootfs = json!({"type": "layers", "diff_ids": [layer["digest"]]});
    let config = json!({"architecture": architecture, "os": "linux", "config": {"Env": inspected[0]["Config"]["Env"]}, "rootfs": rootfs});
    let config = add_json("config.v1+json", config);
    let mut present = add_json("manifest.v1+json", json!({"schemaVersion": 2, "config": config, "layers": [layer]}));
    present["platform"] = json!({"os": "linux", "architecture": architecture});
    let mut absent = present.clone();
    absent["platform"]["architecture"] = "s390x".into();
    absent["digest"] = format!("sha256:{}", "0".repeat(64)).into();
    let mut index = add_json("index.v1+json", json!({"schemaVersion": 2, "manifests": [absent, present]}));
    index["annotations"] = json!({"io.containerd.image.name": name});
    dir.write("oci/index.json", json!({"schemaVersion": 2, "manifests": [index]}).to_string());
    dir.write("oci/oci-layout", r#"{"imageLayoutVersion": "1.0.0"}"#);
    let tar = Command::new("tar")
        .args(["-cf", "../oci.tar", "blobs", "index.json", "oci-layout"])
        .current_dir(dir.path("oci"))
        .status();
    assert!(tar.unwrap().success());
}

#[test]
#[ignore = "slow: creates a kind cluster"]
fn an_archive_that_lists_two_platforms_and_holds_one_is_loaded_into_the_nodes() {
    const NAME: &str = "localhost/quorate-test/two-platforms:v3.5.16";
    let mut dir = TestDir::with_docker();
    dir.use_own_cache();
    let etcd = dir.image_name("etcd");
    write_partial_archive(&dir, &etcd, NAME);
    let script = format!("[ \"$*\" != 'save -- {NAME}' ] || exec cat '{}'", dir.path("oci.tar").display());
    wrap_docker(&mut dir, &script);
    let lab = "lab: kind, kind: {config: one-node}, target: single-pod, etcd: {members: 1}";
    dir.write("a.yaml", format!("{{name: a, {lab}, steps: [expect: {{quorum: true}}]}}"));
    docker(&["tag", &etcd, NAME]);
    let finished = dir.run(&format!("run a.yaml --image etcd={NAME}"));
    docker(&["rmi", NAME]);
    finished.assert_exit(0, &["1 passed"]);

    let mut archives = std::fs::read_dir(dir.path("cache/archives")).unwrap();
    let handmade = std::fs::read(dir.path("oci.tar")).unwrap();
    assert!(archives.any(|archive| std::fs::read(archive.unwrap().path()).unwrap() == handmade));
}
