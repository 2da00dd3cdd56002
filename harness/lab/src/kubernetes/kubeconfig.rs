//! Connecting to a user's cluster, which is found as `kubectl` finds it. No error here quotes a credential.

use super::api_error;
use super::error::without_credentials;
use anyhow::{Context, Result, bail};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use quorate_spec::{Version, suggest};
use serde_json::json;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::time::Instant;

const ANSWER_LIMIT: Duration = Duration::from_secs(5);

/// The command line, or a file that it names, is wrong or ambiguous. The program reports this as a usage error.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

pub(crate) fn usage_error(message: impl Into<String>) -> anyhow::Error {
    UsageError(message.into()).into()
}

#[derive(Clone)]
pub struct Connection {
    pub(crate) client: Client,
    pub context: String,
    pub server: String,
    /// The context's default namespace.
    pub namespace: String,
    /// The version of Kubernetes, such as `1.34.0`.
    pub version: String,
    /// When the credentials were ready. Time limits count from here, as a person may have had to log in first.
    pub(crate) authenticated_at: Instant,
    kubeconfig_files: Vec<PathBuf>,
    /// The name of the context's cluster in the kubeconfig.
    cluster_name: String,
    /// The name of the context's user in the kubeconfig.
    user_name: Option<String>,
}

impl Connection {
    /// Connects to `context`, or else to the current context. With `ignore_current_context`, `context` may be `None`
    /// only if the kubeconfig has exactly one context.
    pub async fn open(file: Option<&Path>, context: Option<&str>, ignore_current_context: bool) -> Result<Self> {
        let files = file.map_or_else(default_files, |file| Ok(vec![file.to_owned()]))?;
        let mut kubeconfig = Kubeconfig::default();
        for file in &files {
            kubeconfig = kubeconfig.merge(read(file)?).map_err(|error| usage_error(error.to_string()))?;
        }
        let (name, entry) = choose_context(&kubeconfig, context, ignore_current_context)?;
        let options = KubeConfigOptions { context: Some(name.clone()), ..KubeConfigOptions::default() };
        let config = Config::from_custom_kubeconfig(kubeconfig.clone(), &options).await;
        let mut config =
            config.map_err(|error| usage_error(format!("the context `{name}` cannot be used: {error}")))?;
        // As in kubectl, a proxy from the environment is not used to reach this machine itself.
        let is_local = matches!(config.cluster_url.host(), Some("localhost" | "127.0.0.1" | "[::1]"));
        if is_local && !names_a_proxy(&kubeconfig, &entry.cluster) {
            config.proxy_url = None;
        }

        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let namespace = config.default_namespace.clone();
        let client = build_client(config).map_err(without_credentials)?;
        let authenticated_at = Instant::now();
        let version = server_version(&client, &server, &name).await?;
        Ok(Self {
            client,
            context: name,
            server,
            namespace,
            version,
            authenticated_at,
            kubeconfig_files: files,
            cluster_name: entry.cluster,
            user_name: entry.user,
        })
    }

    /// Returns a value for `KUBECONFIG` that makes other programs use this context, with `namespace` as their default.
    /// This writes one file into `folder`. That file holds no credentials.
    pub(crate) fn kubeconfig_variable(&self, folder: &Path, namespace: &str) -> Result<OsString> {
        let context = json!({"cluster": self.cluster_name, "user": self.user_name, "namespace": namespace});
        let overlay = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "quorate",
            "contexts": [{"name": "quorate", "context": context}],
        });
        let overlay_file = folder.join("context");
        std::fs::write(&overlay_file, overlay.to_string())?;
        let files = self.kubeconfig_files.iter().map(std::path::absolute).collect::<Result<Vec<_>, _>>()?;
        env::join_paths([overlay_file].into_iter().chain(files)).context("a kubeconfig's path has a colon")
    }
}

/// Returns the files in `KUBECONFIG` that exist. Without that variable, returns `~/.kube/config`.
fn default_files() -> Result<Vec<PathBuf>> {
    let paths = env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
    let paths = paths.or_else(|| Some(dirs::home_dir()?.join(".kube/config").into())).unwrap_or_default();
    let files: Vec<PathBuf> = env::split_paths(&paths).filter(|file| file.exists()).collect();
    if files.is_empty() {
        return Err(usage_error(format!(
            "there is no kubeconfig at {}; name one with `--kubeconfig`",
            paths.display()
        )));
    }
    Ok(files)
}

fn read(file: &Path) -> Result<Kubeconfig> {
    Kubeconfig::read_from(file).map_err(|error| match error {
        // The parser's own message quotes the lines around the error, which may hold credentials.
        KubeconfigError::Parse(error) => {
            let line = error.location().map_or(String::new(), |location| format!(":{}", location.line()));
            usage_error(format!("{}{line}: this is not a valid kubeconfig", file.display()))
        }
        other => usage_error(other.to_string()),
    })
}

/// Returns the name and the entry of the context to use. See [`Connection::open`].
fn choose_context(
    kubeconfig: &Kubeconfig,
    wanted: Option<&str>,
    ignore_current_context: bool,
) -> Result<(String, kube::config::Context)> {
    let names: Vec<&str> = kubeconfig.contexts.iter().map(|context| context.name.as_str()).collect();
    let default = match names[..] {
        _ if !ignore_current_context => kubeconfig.current_context.as_deref().filter(|name| !name.is_empty()),
        [only] => Some(only),
        _ => None,
    };
    let Some(name) = wanted.or(default) else {
        return Err(usage_error(format!("name a context with `--context`; there are [{}]", names.join(", "))));
    };
    let entry = kubeconfig.contexts.iter().find(|context| context.name == name).and_then(|found| found.context.clone());
    let entry = entry.ok_or_else(|| usage_error(format!("unknown context `{name}`; {}", suggest(name, &names))))?;
    Ok((name.to_owned(), entry))
}

/// Whether the kubeconfig's entry for this cluster has a `proxy-url`.
fn names_a_proxy(kubeconfig: &Kubeconfig, cluster_name: &str) -> bool {
    let entries = kubeconfig.clusters.iter().filter(|entry| entry.name == cluster_name);
    entries.flat_map(|entry| &entry.cluster).any(|cluster| cluster.proxy_url.is_some())
}

/// The client never retries a request, as that would hide a PodDisruptionBudget's refusal.
fn build_client(mut config: Config) -> kube::Result<Client> {
    config.default_retry = false;
    // kube's default client leaves Nagle's algorithm on, which adds up to 40 ms to each call through the relay. The
    // default client is therefore used only when a proxy is needed.
    if config.proxy_url.is_some() {
        return Client::try_from(config);
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(ANSWER_LIMIT));
    let http = legacy::Client::builder(TokioExecutor::new()).build(config.rustls_https_connector_with_connector(tcp)?);
    let service = tower::ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(tower::BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}

/// Returns the version of Kubernetes, without a vendor's suffix such as `+k3s1`.
async fn server_version(client: &Client, server: &str, context: &str) -> Result<String> {
    let Ok(answer) = tokio::time::timeout(ANSWER_LIMIT, client.apiserver_version()).await else {
        bail!("the API server at {server} does not answer within {ANSWER_LIMIT:?}");
    };
    match answer {
        Ok(info) => {
            Ok(Version::parse(&info.git_version)
                .map_or(info.git_version, |version| version.without_suffix().to_string()))
        }
        Err(error @ kube::Error::Api(_)) => {
            Err(api_error(error).context(format!("the API server at {server} refuses `{context}`")))
        }
        Err(error) => Err(without_credentials(error).context(format!("the API server at {server} does not answer"))),
    }
}
