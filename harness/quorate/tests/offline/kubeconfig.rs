//! What is said when a cluster cannot be reached, with servers on loopback.

use crate::test_dir::TestDir;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

fn kubeconfig(server: &str, user: &str) -> String {
    format!(
        "current-context: one\nclusters: [{{name: c, cluster: {{server: '{server}'}}}}]\nusers: [{{name: u, user: {user}}}]\n\
         contexts: [{{name: one, context: {{cluster: c, user: u, namespace: mine}}}}, {{name: two, context: {{cluster: c, user: u}}}}]\n"
    )
}

/// It tells its version to the bearer of `sesame`, and forbids all else.
fn forbidding_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<String> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let path = head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default();
            let fields = [
                "buildDate",
                "compiler",
                "gitCommit",
                "gitTreeState",
                "goVersion",
                "major",
                "minor",
                "platform",
                "gitVersion",
            ];
            let (code, body) = match (head.iter().any(|line| line.ends_with("Bearer sesame")), path) {
                (true, "/version") => {
                    (200, format!("{{{}}}", fields.map(|field| format!(r#""{field}": "v1.34.3""#)).join(",")))
                }
                (known, _) => {
                    let code = if known { 403 } else { 401 };
                    (
                        code,
                        format!(
                            r#"{{"kind": "Status", "status": "Failure", "code": {code}, "message": "{path} is forbidden"}}"#
                        ),
                    )
                }
            };
            let _ = write!(
                stream,
                "HTTP/1.1 {code} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    });
    url
}

#[test]
fn what_is_in_the_way_is_named_and_no_credential_is() {
    let dir = TestDir::without_docker();
    dir.run("diagnose").assert_exit(2, &["there is no kubeconfig"]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let dead = format!("http://{}", silent.local_addr().unwrap());
    dir.write("kubeconfig", kubeconfig(&dead, "{}"));
    dir.run("diagnose --context on").assert_exit(2, &["unknown context `on`", "one"]);
    dir.run("diagnose").assert_exit(3, &[&dead, "does not answer"]);
    drop(silent);
    dir.run("diagnose --context two").assert_exit(3, &[&dead, "does not answer"]);

    let server = forbidding_server();
    let plugin = |script: &str| {
        format!(
            "{{exec: {{apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: sh, args: [-c, '{script}']}}}}"
        )
    };
    dir.write(
        "token",
        r#"{"kind": "ExecCredential", "apiVersion": "client.authentication.k8s.io/v1", "status": {"token": "sesame"}}"#,
    );
    let cases = [
        (plugin("cat token"), "", 3, "/namespaces/mine/pods is forbidden"),
        ("{token: sesame}".to_owned(), "-n other", 3, "/namespaces/other/pods is forbidden"),
        ("{token: sesame-seed}".to_owned(), "", 3, "refuses `one`"),
        (plugin("cat token; exit 4"), "", 3, "the credential plugin ended with"),
        (plugin("tr -d } <token"), "", 3, "did not print an ExecCredential"),
        ("{token: sesame, {".to_owned(), "", 2, "not a valid kubeconfig"),
    ];
    for (user, flags, status, says) in cases {
        dir.write("kubeconfig", kubeconfig(&server, &user));
        assert!(!dir.run(&format!("diagnose {flags}")).assert_exit(status, &[says]).output.contains("sesame"));
    }
}

#[test]
fn no_scenario_runs_on_a_cluster_that_was_not_named() {
    let dir = TestDir::without_docker();
    dir.write("kubeconfig", kubeconfig(&forbidding_server(), "{token: sesame}"));
    dir.run("init --lab existing").assert_exit(0, &["--context"]);
    dir.run("validate scenario.yaml").assert_exit(0, &["existing"]);
    dir.run("run scenario.yaml").assert_exit(2, &["a cluster that you name"]);
    dir.run("run --lab existing").assert_exit(2, &["a cluster that you name"]);
    dir.run("run scenario.yaml --kubeconfig kubeconfig").assert_exit(2, &["name a context", "one, two"]);
    dir.run("run scenario.yaml --allow-dns").assert_exit(2, &["--kubeconfig"]);
    dir.run("qualify --target reference --context two").assert_exit(3, &["/nodes is forbidden"]);
    dir.run("init other.yaml -n mine").assert_exit(2, &["--from-cluster"]);
}
