mod user_input;

use super::encodings::hex_forms;
use super::*;
use base64::prelude::{BASE64_STANDARD, Engine};

/// Bytes that look random, and that differ for each seed.
fn pseudo_random(seed: u64, length: usize) -> Vec<u8> {
    let next = |state: &u64| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407));
    std::iter::successors(Some(seed), next).skip(2).take(length).map(|state| (state >> 48) as u8).collect()
}

fn wrapped(text: &str, width: usize) -> String {
    text.as_bytes().chunks(width).map(|line| format!("{}\n", String::from_utf8_lossy(line))).collect()
}

fn prefixed(text: &str, prefix: &str, suffix: &str) -> String {
    text.lines().map(|line| format!("{prefix}{line}{suffix}\n")).collect()
}

fn pem(label: &str, der: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}-----END {label}-----\n", wrapped(&BASE64_STANDARD.encode(der), 64))
}

/// A P-256 key in PKCS #8, and a certificate that has its public key.
struct KeyPair {
    der: Vec<u8>,
    key: String,
    certificate: String,
}

fn key_pair(seed: u64) -> KeyPair {
    let start = BASE64_STANDARD.decode("MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQg").unwrap();
    let public = pseudo_random(seed + 1000, 64);
    let der = [start, pseudo_random(seed, 32), b"\xa1\x44\x03\x42\x00\x04".to_vec(), public.clone()].concat();
    let certificate =
        pem("CERTIFICATE", &[pseudo_random(2000, 150 + seed as usize % 3), public, pseudo_random(3000, 200)].concat());
    KeyPair { key: pem("PRIVATE KEY", &der), der, certificate }
}

fn redact_by_lines(text: &str) -> String {
    let mut redactor = Redactor::default();
    text.split('\n').map(|line| redactor.line(line)).collect::<Vec<_>>().join("\n")
}

fn hex_dump(bytes: &[u8]) -> String {
    let line = |(index, bytes): (usize, &[u8])| {
        let groups: Vec<String> = bytes.chunks(2).map(|pair| hex_forms(pair)[0].clone()).collect();
        format!("{:08x}: {}  {}\n", index * 16, groups.join(" "), String::from_utf8_lossy(bytes).replace('\n', "."))
    };
    bytes.chunks(16).enumerate().map(line).collect()
}

/// Asserts that redaction keeps the surrounding text, and leaves no run of ten characters of the private scalar in any
/// encoding.
#[track_caller]
fn assert_redacted(pair: &KeyPair, printed: &str) {
    let text = format!("it starts\n{printed}\npanic: it ends");
    let secret_lines = &pair.key.as_bytes()[76..120];
    let forms = [&pair.der[36..68], secret_lines].into_iter();
    let forms: Vec<String> =
        forms.flat_map(|bytes| [encodings::base64_forms(bytes), hex_forms(bytes)].concat()).collect();
    for shown in [redact(&text).into_owned(), redact_by_lines(&text)] {
        let joined = shown.replace("key: ", "").replace("\\n", "").replace(['\n', ' ', ':'], "");
        for fragment in forms.iter().flat_map(|form| form.as_bytes().windows(10)) {
            assert!(!joined.contains(std::str::from_utf8(fragment).unwrap()), "{printed}\nbecame\n{shown}");
        }
        assert!(shown.starts_with("it starts\n") && shown.ends_with("\npanic: it ends"), "{shown}");
    }
}

#[test]
fn a_key_that_was_never_seen_is_redacted_however_it_is_printed() {
    for seed in 1..4 {
        let pair = key_pair(seed);
        let key = &pair.key;
        let lines: Vec<&str> = key.lines().collect();
        let mut printed = vec![
            key.clone(),
            prefixed(key, "key: ", ""),
            prefixed(key, r#"{"level":"info","msg":""#, r#"","at":1}"#),
            format!("{key:?}"),
            key.replace('\n', " "),
            key.replace('\n', "\r\n"),
            key.replace('\n', "\nsomething else happened\n"),
            key[..110].to_owned(),
            lines[2..].join("\n"),
            wrapped(&BASE64_STANDARD.encode(&pair.der), 76),
            wrapped(&hex_forms(&pair.der)[0], 60),
            wrapped(&hex_forms(key.as_bytes())[0], 60),
            hex_dump(key.as_bytes()),
            wrapped(&BASE64_STANDARD.encode(key), 76).split_inclusive('\n').skip(1).collect(),
            format!("data:\n  tls.key: {}\nkind: Secret", BASE64_STANDARD.encode(key)),
        ];
        for before in ["", "#", "#\n", &pair.certificate] {
            let encoded = BASE64_STANDARD.encode(format!("{before}{key}"));
            for width in [1, 4, 7, 10, 19, 33, 64, 76, 2000] {
                printed.extend([wrapped(&encoded, width), prefixed(&wrapped(&encoded, width), "key: ", "")]);
            }
        }
        printed.iter().for_each(|printed| assert_redacted(&pair, printed));
    }
}

#[test]
fn any_piece_of_a_known_key_is_redacted() {
    let pair = key_pair(10);
    remember_in_text(&pair.key);
    let encoded = BASE64_STANDARD.encode(&pair.key);
    let scalar = hex_forms(&pair.der[36..68]);
    for printed in [&pair.key[80..104], &encoded[111..140], &scalar[0], &scalar[1], &wrapped(&encoded[105..], 5)] {
        assert_redacted(&pair, printed);
    }
    let last_line = pair.key.lines().nth(3).unwrap();
    assert_eq!(redact(last_line), CONCEALED);
}

#[test]
fn a_certificate_is_left_whole_although_its_key_is_known() {
    for seed in 20..23 {
        let KeyPair { key, certificate, .. } = key_pair(seed);
        remember_in_text(&key);
        let encoded = BASE64_STANDARD.encode(&certificate);
        for text in [prefixed(&certificate, "ca: ", ""), format!("{certificate:?}"), wrapped(&encoded, 64), encoded] {
            assert_eq!(redact(&text), text);
            assert_eq!(redact_by_lines(&text), text);
        }
        assert!(redact(&format!("{key}{certificate}")).ends_with(&certificate));
    }
}

#[test]
fn ordinary_text_is_left_as_it_is() {
    remember_assignment("password", "secret");
    remember_assignment("password", "123456");
    for text in [
        r#"{"level":"info","ts":"2026-01-01T00:00:00.123456Z","initial-cluster-token":"etcd-cluster","auth-token":"simple"}"#,
        "registry.k8s.io/etcd:3.5.16@sha256:c6a9d11cc5c04b114ccdef39a9265eeef818e3d02f5359be035ae784097fdec5",
        "oci://host:5000/chart@sha256:c6a9d11cc5 h1:WvmyJVbjWqK4R1E+B12RRHz3bRGy9XVfh++MgbN+6n0=",
        r#"secret "etcd-client-tls" not found; failed to get secret: secrets "x" is forbidden"#,
        r#"User "system:serviceaccount:quorate:etcd-operator" cannot list; user: system:kube-scheduler"#,
        "etcdserver: authentication failed, invalid user ID or password: try again",
        "tls: private key does not match public key",
        "certificate: {secret: {secret: etcd-server-tls, key: tls.key}}, automountServiceAccountToken: false",
        "--endpoints=https://etcd-0.etcd:2379,https://etcd-1.etcd:2379 --password=$PASSWORD --token-ttl=5m",
    ] {
        assert_eq!(redact(text), text);
    }
}

#[test]
fn a_password_is_redacted_by_its_context() {
    for text in [
        "https://root:canary@etcd:2379,https://root:p@canary@other:2379",
        "--endpoints=root:canary@etcd:2379",
        "etcdctl --user root:canary get a",
        r#"[etcdctl, --user, "root:canary", --password, canary, "--new-user-password=canary"]"#,
        "ETCDCTL_USER=root:canary ETCD_ROOT_PASSWORD='a canary' etcdctl user add app:canary",
        r#"{"password":"a \" canary"} {\"rootPassword\":\"canary\"}"#,
        "{name: DB_PASSWORD, value: canary}",
        "unknown key `password:canary` in `users`",
        r#"corefile: {with: "etcd {\n  credentials me canary\n}"}"#,
        "Authorization: Bearer canary",
    ] {
        assert!(!redact(text).contains("canary"), "{}", redact(text));
    }
    let corefile = redact_corefile(". {\n etcd { credentials me \"a canary\" }\n tsig {\n  secret a. canary\n }\n}");
    assert_eq!(corefile, ". {\n etcd { credentials (concealed) }\n tsig {\n  secret (concealed)\n }\n}");
}

#[test]
fn a_known_password_is_redacted_anywhere_and_in_any_encoding() {
    remember_assignment("ETCDCTL_USER", "root:it's \"Known\"");
    assert_eq!(redact("after 'it's \"Known\"'"), "after '(concealed)'");
    assert_eq!(redact("it%27s%20%22Known%22"), CONCEALED);
    assert_eq!(redact(&BASE64_STANDARD.encode("it's \"Known\"")), CONCEALED);
    assert_eq!(redact_json(r#"{"a": "is it's \"Known\"", "b": 1}"#), r#"{"a": "is (concealed)", "b": 1}"#);
}

#[test]
fn placeholders_keep_equal_passwords_equal_and_different_ones_different() {
    let text = r#"[{password: right}, {user: "app:right"}, {user: "app:wrong"}]"#;
    let wanted = r#"[{password: concealed001}, {user: "app:concealed001"}, {user: "app:concealed002"}]"#;
    assert_eq!(with_stand_ins(text), wanted);
}

#[test]
fn only_a_distinctive_password_from_the_environment_counts() {
    remember_environment_variable("DOCKER_USER", "1000:1000");
    remember_environment_variable("SKIP_TOKEN", "1");
    remember_environment_variable("ETCDCTL_USER", "root:From-Environment");
    assert_eq!(redact_value("etcd.members", "1"), "1");
    assert_eq!(redact_value("keys", "1000"), "1000");
    assert_eq!(redact("saw From-Environment"), "saw (concealed)");
}
