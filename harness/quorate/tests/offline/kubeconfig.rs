//! The errors for a Kubernetes cluster that cannot be reached or used. The API servers are stand-ins on loopback.

use crate::http_server::{Response, serve};
use crate::test_dir::TestDir;
use serde_json::json;
use std::net::TcpListener;

fn kubeconfig(server: &str, user: &str) -> String {
    format!(
        "current-context: one\nclusters: [{{name: c, cluster: {{server: '{server}'}}}}]\nusers: [{{name: u, user: {user}}}]\n\
         contexts: [{{name: one, context: {{cluster: c, user: u, namespace: mine}}}}, {{name: two, context: {{cluster: c, user: u}}}}]\n"
    )
}

/// Starts an API server and returns its URL. It accepts only the token `sesame`, and forbids every path but `/version`.
fn forbidding_server() -> String {
    serve(|request| {
        let has_token = request.headers.iter().any(|header| header.ends_with("Bearer sesame"));
        if has_token && request.path == "/version" {
            let version = json!({
                "major": "1", "minor": "34", "gitVersion": "v1.34.3", "gitCommit": "", "gitTreeState": "",
                "buildDate": "", "goVersion": "", "compiler": "", "platform": "",
            });
            return Response { status: 200, body: version.to_string().into() };
        }
        let status = if has_token { 403 } else { 401 };
        let message = format!("{} is forbidden", request.path);
        let body = json!({"kind": "Status", "status": "Failure", "code": status, "message": message});
        Response { status, body: body.to_string().into() }
    })
}

#[test]
fn each_connection_error_is_explained_without_printing_the_token() {
    let dir = TestDir::without_docker();
    dir.run("diagnose").assert_exit(2, &["there is no kubeconfig"]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent_url = format!("http://{}", silent.local_addr().unwrap());
    dir.write("kubeconfig", kubeconfig(&silent_url, "{}"));
    dir.run("diagnose --context on").assert_exit(2, &["unknown context `on`", "one"]);
    dir.run("diagnose").assert_exit(3, &[&silent_url, "does not answer"]);
    drop(silent);
    dir.run("diagnose --context two").assert_exit(3, &[&silent_url, "does not answer"]);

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
    // The kubeconfig's user, the flags, the exit status, and a phrase of the error.
    let cases = [
        (plugin("cat token"), "", 3, "/namespaces/mine/pods is forbidden"),
        ("{token: sesame}".to_owned(), "-n other", 3, "/namespaces/other/pods is forbidden"),
        ("{token: sesame-seed}".to_owned(), "", 3, "refuses `one`"),
        (plugin("cat token; exit 4"), "", 3, "the credential plugin ended with"),
        (plugin("tr -d } <token"), "", 3, "did not print an ExecCredential"),
        ("{token: sesame, {".to_owned(), "", 2, "not a valid kubeconfig"),
    ];
    for (user, flags, status, phrase) in cases {
        dir.write("kubeconfig", kubeconfig(&server, &user));
        assert!(!dir.run(&format!("diagnose {flags}")).assert_exit(status, &[phrase]).output.contains("sesame"));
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
