//! A user's cluster, found as kubectl finds it. No error here quotes a credential.

use super::api_error;
use anyhow::{Context, Result, anyhow};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use quorate_spec::suggest;
use serde_json::json;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::time::Instant;

const ANSWER_LIMIT: Duration = Duration::from_secs(5);

/// The command line, or a file that it names, does not say what is meant.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misnamed(pub String);

pub(crate) fn misnamed(why: impl Into<String>) -> anyhow::Error {
    Misnamed(why.into()).into()
}

#[derive(Clone)]
pub struct Connection {
    pub(crate) client: Client,
    pub context: String,
    pub server: String,
    /// The context's.
    pub namespace: String,
    pub version: String,
    /// When it had its credentials, for which a person may have had to log in.
    pub(crate) began: Instant,
    files: Vec<PathBuf>,
    /// The context's cluster and user.
    parties: (String, Option<String>),
}

fn read(file: &Path) -> Result<Kubeconfig> {
    Kubeconfig::read_from(file).map_err(|error| match error {
        // The parser would show the lines around the mistake.
        KubeconfigError::Parse(error) => {
            let place = error.location().map_or(String::new(), |at| format!(":{}", at.line()));
            misnamed(format!("{}{place}: this is not a valid kubeconfig", file.display()))
        }
        other => misnamed(other.to_string()),
    })
}

/// The files of `KUBECONFIG` that exist, or else the usual one.
fn usual_files() -> Result<Vec<PathBuf>> {
    let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let listed = listed.or_else(|| Some(dirs::home_dir()?.join(".kube/config").into())).unwrap_or_default();
    let files: Vec<PathBuf> = std::env::split_paths(&listed).filter(|file| file.exists()).collect();
    let missing = format!("there is no kubeconfig at {}; `--kubeconfig` names one", listed.display());
    if files.is_empty() { Err(misnamed(missing)) } else { Ok(files) }
}

pub(crate) fn discreet(error: kube::Error) -> anyhow::Error {
    let error = anyhow::Error::from(error);
    anyhow!(crate::record::credential_plugin_error(&error).unwrap_or_else(|| error.root_cause().to_string()))
}

/// It repeats no request, which would hide a disruption budget's refusal. kube's own stack leaves Nagle's algorithm on,
/// which adds up to 40 ms to a relayed call, so it serves only where there is a proxy.
fn client_of(mut config: Config) -> kube::Result<Client> {
    config.default_retry = false;
    if config.proxy_url.is_some() {
        return Client::try_from(config);
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(ANSWER_LIMIT));
    let http = legacy::Client::builder(TokioExecutor::new()).build(config.rustls_https_connector_with_connector(tcp)?);
    let layers = tower::ServiceBuilder::new().layer(config.base_uri_layer()).option_layer(config.auth_layer()?);
    let service = layers.layer(config.extra_headers_layer()?).map_err(tower::BoxError::from).service(http);
    Ok(Client::new(service, config.default_namespace))
}

impl Connection {
    /// With `explicit`, the current context counts only where it is the only one.
    pub async fn open(file: Option<&Path>, context: Option<&str>, explicit: bool) -> Result<Self> {
        let files = file.map_or_else(usual_files, |file| Ok(vec![file.to_owned()]))?;
        let mut all = Kubeconfig::default();
        for file in &files {
            all = all.merge(read(file)?).map_err(|error| misnamed(error.to_string()))?;
        }
        let names: Vec<&str> = all.contexts.iter().map(|context| context.name.as_str()).collect();
        let current = all.current_context.as_deref().filter(|name| !explicit && !name.is_empty());
        let name = match (context.or(current), &names[..]) {
            (Some(name), _) => name,
            (None, [only]) if explicit => only,
            (None, _) => {
                return Err(misnamed(format!("name a context with `--context`; there are [{}]", names.join(", "))));
            }
        };
        let entry = all.contexts.iter().find(|context| context.name == name).and_then(|found| found.context.clone());
        let entry = entry.ok_or_else(|| misnamed(format!("unknown context `{name}`; {}", suggest(name, &names))))?;
        let options = KubeConfigOptions { context: Some(name.to_owned()), ..KubeConfigOptions::default() };
        let config = Config::from_custom_kubeconfig(all.clone(), &options).await;
        let mut config = config.map_err(|error| misnamed(format!("the context `{name}` cannot be used: {error}")))?;
        // Like kubectl, it takes no proxy from the environment for this machine itself.
        let has_own_proxy = all
            .clusters
            .iter()
            .any(|one| one.name == entry.cluster && one.cluster.iter().any(|one| one.proxy_url.is_some()));
        if !has_own_proxy && matches!(config.cluster_url.host(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            config.proxy_url = None;
        }

        let (server, namespace) =
            (config.cluster_url.to_string().trim_end_matches('/').to_owned(), config.default_namespace.clone());
        let client = client_of(config).map_err(discreet)?;
        let began = Instant::now();
        let version = match tokio::time::timeout(ANSWER_LIMIT, client.apiserver_version()).await {
            Ok(Ok(found)) => {
                found.git_version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default().to_owned()
            }
            Ok(Err(error @ kube::Error::Api(_))) => {
                return Err(api_error(error).context(format!("the API server at {server} refuses `{name}`")));
            }
            Ok(Err(error)) => {
                return Err(discreet(error).context(format!("the API server at {server} does not answer")));
            }
            Err(_) => anyhow::bail!("the API server at {server} does not answer within {ANSWER_LIMIT:?}"),
        };
        Ok(Self {
            client,
            context: name.to_owned(),
            server,
            namespace,
            version,
            began,
            files,
            parties: (entry.cluster, entry.user),
        })
    }

    /// A value of `KUBECONFIG` by which other programs use this context, in `namespace`. It copies no credential.
    pub(crate) fn for_programs(&self, folder: &Path, namespace: &str) -> Result<OsString> {
        let (first, (cluster, user)) = (folder.join("context"), &self.parties);
        let context = json!({"name": "quorate", "context": {"cluster": cluster, "user": user, "namespace": namespace}});
        let config = json!({"apiVersion": "v1", "kind": "Config", "current-context": "quorate", "contexts": [context]});
        std::fs::write(&first, config.to_string())?;
        let files = self.files.iter().map(std::path::absolute).collect::<Result<Vec<_>, _>>()?;
        std::env::join_paths([first].into_iter().chain(files)).context("a kubeconfig's path has a colon")
    }
}
