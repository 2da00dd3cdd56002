//! The flags that name a user's cluster.

use crate::cli::CommandError;
use clap::Args;
use quorate_lab::diagnose::{Endpoints, KnownLogin};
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
pub(crate) struct ClusterFlags {
    /// Use the cluster in this kubeconfig. If it has several contexts, add `--context`
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Use the cluster of this context. The current context is never used by default
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The name of a kind cluster that you created. Unlike `--context`, this gives Quorate access to the nodes
    #[arg(long, value_name = "NAME")]
    kind_cluster: Option<String>,
}

#[derive(Args, Default)]
#[command(next_help_heading = HEADING)]
pub(crate) struct ClusterOptions {
    #[command(flatten)]
    name: ClusterFlags,
    /// Quorate's own image, in a registry that the cluster can pull from. The relay and the reference operator run from
    /// this image
    #[arg(long, value_name = "IMAGE", env = "QUORATE_RELAY")]
    relay: Option<String>,
    /// Let scenarios change the Corefile, and stop or restart CoreDNS
    #[arg(long, requires = "cluster")]
    allow_dns: bool,
    /// Let scenarios cordon, drain and taint nodes
    #[arg(long, requires = "cluster")]
    allow_drains: bool,
    /// Let scenarios and targets run Helm and other programs with your credentials, and start pods that can access a
    /// node. Quorate cannot limit what those programs and pods do
    #[arg(long, requires = "cluster")]
    allow_programs: bool,
    /// Let the target use this namespace for its operator, although the namespace exists. It needs the label
    /// `quorate.test/lab=standing`, and whatever is new in it is deleted after each scenario
    #[arg(long, value_name = "NAME", requires = "cluster")]
    allow_namespace: Vec<String>,
    /// An address range of the pods. Needed only if the range is in neither kubeadm's configuration nor the Node
    /// objects
    #[arg(long, value_name = "CIDR", requires = "cluster")]
    pod_range: Vec<IpNet>,
    /// List what would be touched and what would be skipped, and change nothing
    #[arg(long, requires = "cluster")]
    pub dry_run: bool,
}

impl ClusterFlags {
    fn names_a_cluster(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some() || self.kind_cluster.is_some()
    }

    /// Returns `None` if no cluster is named. `permissions` supplies the fields of `Access` that do not name a cluster.
    pub(in crate::cli) async fn connect(&self, permissions: Access) -> Result<Option<Arc<Existing>>, CommandError> {
        if !self.names_a_cluster() {
            return Ok(None);
        }
        let access = Access {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            kind_cluster: self.kind_cluster.clone(),
            ..permissions
        };
        Ok(Some(Arc::new(Existing::connect(access).await?)))
    }
}

impl ClusterOptions {
    /// Connects to the named cluster, if any, and adds the image of `--relay` to `images`.
    pub(in crate::cli) async fn connect(
        &self,
        images: &mut ImageSettings,
    ) -> Result<Option<Arc<Existing>>, CommandError> {
        let Self { allow_dns, allow_drains, allow_programs, .. } = *self;
        let permissions = Access {
            allow_dns,
            allow_drains,
            allow_programs,
            allowed_namespaces: self.allow_namespace.clone(),
            pod_ranges: self.pod_range.clone(),
            ..Access::default()
        };
        let Some(existing) = self.name.connect(permissions).await? else { return Ok(None) };
        if let Some(image) = &self.relay {
            images.named.insert(Component::Operator, image.clone());
        }
        if !images.named.contains_key(&Component::Operator) && self.name.kind_cluster.is_none() && !self.dry_run {
            let advice = "build it with `quorate images operator`, push it where the cluster can pull it, and name it with `--relay IMAGE`";
            return Err(CommandError::Usage(format!("the cluster needs Quorate's image for the relay; {advice}")));
        }
        Ok(Some(existing))
    }

    /// Returns these options as flags, for a command that repeats the run.
    pub fn flags(&self) -> Vec<String> {
        let ClusterFlags { kubeconfig, context, kind_cluster } = &self.name;
        let with_values = [
            ("kubeconfig", kubeconfig.as_ref().map(|file| file.display().to_string())),
            ("context", context.clone()),
            ("kind-cluster", kind_cluster.clone()),
            ("relay", self.relay.clone().filter(|_| self.name.names_a_cluster())),
        ];
        let mut flags = Vec::new();
        for (flag, value) in with_values {
            flags.extend(value.map(|value| format!("--{flag}={}", redact(&value))));
        }
        flags.extend(self.pod_range.iter().map(|range| format!("--pod-range={range}")));
        flags.extend(self.allow_namespace.iter().map(|name| format!("--allow-namespace={name}")));
        let switches = [
            ("--allow-dns", self.allow_dns),
            ("--allow-drains", self.allow_drains),
            ("--allow-programs", self.allow_programs),
        ];
        flags.extend(switches.into_iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag.to_owned()));
        flags
    }
}

/// The flags that tell `diagnose` and `init --from-cluster` which cluster to inspect.
#[derive(Args)]
#[group(id = "inspect", multiple = true)]
pub(crate) struct InspectOptions {
    /// The kubeconfig to use. The default is `KUBECONFIG`, or else `~/.kube/config`
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The context to use. The default is the current context
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The namespace of the etcd cluster. The default is the context's namespace
    #[arg(short, long, value_name = "NAME")]
    pub namespace: Option<String>,
    /// Start a relay pod with this image, to check DNS and the members from inside the cluster
    #[arg(long, value_name = "IMAGE")]
    pub relay: Option<String>,
    /// The CA certificate that signed the members' certificates
    #[arg(long, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// A client certificate. On Kubernetes, the default is the target's client certificate, or a member's own
    #[arg(long, value_name = "FILE")]
    cert: Option<PathBuf>,
    /// The client certificate's private key
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// An etcd user who has the role `root`. Set `ETCDCTL_USER` instead to keep the password out of the process list
    #[arg(long, value_name = "NAME:PASSWORD")]
    user: Option<String>,
}

impl InspectOptions {
    /// Returns the URLs with their TLS files and login. etcdctl's variables for TLS files are used only if there are
    /// URLs, because those files do not describe a cluster in Kubernetes.
    pub(in crate::cli) fn endpoints(&self, urls: &[String], unverified: bool) -> Result<Endpoints, CommandError> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let login =
            login(self.user.as_deref(), variable("ETCDCTL_USER").as_deref(), variable("ETCDCTL_PASSWORD").as_deref())?;
        let given = [(&self.cacert, "ETCDCTL_CACERT"), (&self.cert, "ETCDCTL_CERT"), (&self.key, "ETCDCTL_KEY")];
        let [ca, certificate, key] = given.map(|(flag, variable)| {
            let from_environment = if urls.is_empty() { None } else { std::env::var_os(variable) };
            flag.clone().or(from_environment.map(PathBuf::from))
        });
        if certificate.is_some() != key.is_some() {
            return Err(CommandError::Usage("`--cert` and `--key` go together".to_owned()));
        }
        // Remove each `name:password@` from the joined list, because clap has split any password that contains a comma.
        let list = LOGIN.replace_all(&urls.join(","), "://").into_owned();
        let urls = list.split(',').filter(|_| !urls.is_empty()).map(without_login).collect();
        Ok(Endpoints { urls, ca, identity: certificate.zip(key), unverified, login })
    }
}

/// Returns the login from `--user`, `ETCDCTL_USER` and `ETCDCTL_PASSWORD`. As in etcdctl, the user's name may have a
/// colon if the password is given separately. A flag with both parts overrides both variables.
fn login(flag: Option<&str>, user: Option<&str>, password: Option<&str>) -> Result<Option<KnownLogin>, CommandError> {
    let (source, parts) = match (flag, user) {
        (Some(flag), _) => ("`--user`", flag.split_once(':').or(password.map(|password| (flag, password)))),
        (None, Some(user)) => ("`ETCDCTL_USER`", password.map(|password| (user, password)).or(user.split_once(':'))),
        (None, None) => return Ok(None),
    };
    match parts {
        Some((name, password)) if !name.is_empty() && !password.is_empty() => {
            Ok(Some(KnownLogin::new(name, password, source)))
        }
        _ => Err(CommandError::Usage(format!(
            "{source} needs a name, a colon and a password, or a name with the password in `ETCDCTL_PASSWORD`"
        ))),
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

Exit status: 0 no fault, 1 a current or future fault, 2 bad usage or input, 3 an essential check could not be made.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct DiagnoseOptions {
    #[command(flatten)]
    pub inspect: InspectOptions,
    /// Use this target to find the members and the client credentials: a built-in name, or a file
    #[arg(long)]
    pub target: Option<String>,
    /// Set one of the target's parameters
    #[arg(long, value_name = "K=V", value_parser = super::assignment, requires = "target")]
    pub set: Vec<(String, String)>,
    /// Check an etcd cluster outside Kubernetes. Give the client URL of every member
    #[arg(long, value_name = "URL,URL", value_delimiter = ',', conflicts_with_all = ["kubeconfig", "context", "namespace", "relay", "target"])]
    pub endpoints: Vec<String>,
    /// Do not verify the issuers or the names of the endpoints' certificates
    #[arg(long, requires = "endpoints")]
    pub insecure_skip_tls_verify: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}
