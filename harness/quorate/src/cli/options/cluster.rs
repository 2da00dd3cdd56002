//! The flags that name a user's cluster.

use crate::cli::CommandError;
use clap::Args;
use quorate_lab::diagnose::Endpoints;
use quorate_lab::existing::{Access, Existing, IpNet};
use quorate_lab::images::{Component, ImageSettings};
use quorate_spec::secrets::redact;
use regex::Regex;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

const HEADING: &str = "Your own cluster";

static LOGIN: LazyLock<Regex> = LazyLock::new(|| Regex::new("://[^/]*@").expect("a valid pattern"));

#[derive(Args, Default)]
#[command(next_help_heading = HEADING)]
#[group(id = "cluster", multiple = true)]
pub(crate) struct Naming {
    /// The cluster of this file, which needs `--context` if it has several
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The cluster of this context. The current one is never used unless it is named
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// A kind cluster that you made. It adds the faults that need its nodes
    #[arg(long, value_name = "NAME")]
    kind_cluster: Option<String>,
}

#[derive(Args, Default)]
#[command(next_help_heading = HEADING)]
pub(crate) struct ClusterOptions {
    #[command(flatten)]
    pub naming: Naming,
    /// Quorate's own image, as the cluster can pull it, for the relay and the reference operator
    #[arg(long, value_name = "IMAGE", env = "QUORATE_RELAY")]
    relay: Option<String>,
    /// Let scenarios change the Corefile, and stop or restart CoreDNS
    #[arg(long, requires = "cluster")]
    allow_dns: bool,
    /// Let scenarios cordon, drain and taint nodes
    #[arg(long, requires = "cluster")]
    allow_drains: bool,
    /// Let scenarios and targets run Helm and other programs, which nothing confines
    #[arg(long, requires = "cluster")]
    allow_programs: bool,
    /// A range of the pods' addresses, where neither kubeadm nor the nodes state it
    #[arg(long, value_name = "CIDR", requires = "cluster")]
    pod_range: Vec<IpNet>,
    /// List what would be touched and what would be skipped, and change nothing
    #[arg(long, requires = "cluster")]
    pub dry_run: bool,
}

impl Naming {
    /// `None` if no cluster is named.
    pub(in crate::cli) async fn connect(&self, rest: Access) -> Result<Option<Arc<Existing>>, CommandError> {
        if self.kubeconfig.is_none() && self.context.is_none() && self.kind_cluster.is_none() {
            return Ok(None);
        }
        let (kubeconfig, context, kind_cluster) =
            (self.kubeconfig.clone(), self.context.clone(), self.kind_cluster.clone());
        Ok(Some(Arc::new(Existing::connect(Access { kubeconfig, context, kind_cluster, ..rest }).await?)))
    }
}

impl ClusterOptions {
    /// Gives `images` the relay's.
    pub(in crate::cli) async fn connect(
        &self,
        images: &mut ImageSettings,
    ) -> Result<Option<Arc<Existing>>, CommandError> {
        let Self { allow_dns, allow_drains, allow_programs, .. } = *self;
        let rest =
            Access { allow_dns, allow_drains, allow_programs, pod_ranges: self.pod_range.clone(), ..Access::default() };
        let Some(existing) = self.naming.connect(rest).await? else { return Ok(None) };
        if let Some(image) = &self.relay {
            images.named.insert(Component::Operator, image.clone());
        }
        if !images.named.contains_key(&Component::Operator) && self.naming.kind_cluster.is_none() && !self.dry_run {
            let advice = "build it with `quorate images operator`, push it where the cluster can pull it, and name it with `--relay IMAGE`";
            return Err(CommandError::Usage(format!("the cluster needs Quorate's image for the relay; {advice}")));
        }
        Ok(Some(existing))
    }

    pub fn flags(&self) -> impl Iterator<Item = String> + use<> {
        let Naming { kubeconfig, context, kind_cluster } = &self.naming;
        let kubeconfig = kubeconfig.as_ref().map(|file| file.display().to_string());
        let mut named =
            vec![("kubeconfig", kubeconfig), ("context", context.clone()), ("kind-cluster", kind_cluster.clone())];
        named.extend(named.iter().any(|(_, value)| value.is_some()).then(|| ("relay", self.relay.clone())));
        named.extend(self.pod_range.iter().map(|range| ("pod-range", Some(range.to_string()))));
        let allowed = [("dns", self.allow_dns), ("drains", self.allow_drains), ("programs", self.allow_programs)];
        let allowed = allowed.into_iter().filter(|(_, given)| *given).map(|(what, _)| format!("--allow-{what}"));
        named.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", redact(&value?)))).chain(allowed)
    }
}

/// What `diagnose` and `init --from-cluster` look at.
#[derive(Args)]
#[group(id = "look", multiple = true)]
pub(crate) struct InspectOptions {
    /// The default is `KUBECONFIG`, or else `~/.kube/config`
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The default is the current context
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The default is the context's
    #[arg(short, long, value_name = "NAME")]
    pub namespace: Option<String>,
    /// Allow a relay pod of this image, which sees DNS and the members as any pod does
    #[arg(long, value_name = "IMAGE")]
    pub relay: Option<String>,
    /// The CA that clients verify the members by
    #[arg(long, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// A client's certificate. In a cluster, the default is the target's or the members' own
    #[arg(long, value_name = "FILE")]
    cert: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

impl InspectOptions {
    /// etcdctl's variables count only beside endpoints, as they are about no cluster in Kubernetes.
    pub(in crate::cli) fn files(&self, urls: &[String], unverified: bool) -> Result<Endpoints, CommandError> {
        let given = [(&self.cacert, "ETCDCTL_CACERT"), (&self.cert, "ETCDCTL_CERT"), (&self.key, "ETCDCTL_KEY")];
        let [ca, certificate, key] = given.map(|(flag, variable)| {
            flag.clone().or(std::env::var_os(variable).filter(|_| !urls.is_empty()).map(PathBuf::from))
        });
        if certificate.is_some() != key.is_some() {
            return Err(CommandError::Usage("`--cert` and `--key` go together".to_owned()));
        }
        // The list was split at its commas, and a password may have had one.
        let list = LOGIN.replace_all(&urls.join(","), "://").into_owned();
        let urls = list.split(',').filter(|_| !urls.is_empty()).map(without_login).collect();
        Ok(Endpoints { urls, ca, identity: certificate.zip(key), unverified })
    }
}

/// Returns an endpoint without its `name:password@`, which etcd's clients do not use.
fn without_login(url: &str) -> String {
    let Some((login, host)) = url.rsplit_once('@') else { return url.to_owned() };
    match login.split_once("://") {
        Some((scheme, _)) => format!("{scheme}://{host}"),
        None => host.to_owned(),
    }
}

const EXAMPLES: &str = "\
Examples:
  quorate diagnose -n databases
  quorate diagnose --context staging -n kube-system --json
  quorate diagnose --endpoints https://a:2379,https://b:2379,https://c:2379 --cacert ca.crt --cert my.crt --key my.key

Exit status: 0 no fault, 1 a fault now or to come, 2 bad usage or input, 3 something was in the way.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct DiagnoseOptions {
    #[command(flatten)]
    pub look: InspectOptions,
    /// Find the members and a client's credentials by this target: a built-in name, or a file
    #[arg(long)]
    pub target: Option<String>,
    /// Set one of the target's parameters
    #[arg(long, value_name = "K=V", value_parser = super::assignment, requires = "target")]
    pub set: Vec<(String, String)>,
    /// Check an etcd outside Kubernetes, at the URLs of all its members
    #[arg(long, value_name = "URL,URL", value_delimiter = ',', conflicts_with_all = ["kubeconfig", "context", "namespace", "relay", "target"])]
    pub endpoints: Vec<String>,
    /// Leave the chain and the names of the endpoints' certificates unchecked
    #[arg(long, requires = "endpoints")]
    pub insecure_skip_tls_verify: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}
