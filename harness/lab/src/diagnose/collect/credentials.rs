//! Finds CAs, client certificates and logins in the Secrets that a target or a member's pod names.

use super::etcd_pod::EtcdPod;
use super::login::{KnownLogin, MemberLogin};
use super::objects::NamespaceObjects;
use super::volumes::{self, SecretKey};
use crate::diagnose::observations::Certificates;
use crate::net::pki::Credentials;
use quorate_spec::{ClientSecret, PasswordLogin, Target};
use std::collections::BTreeSet;

const TLS_FILE_FLAGS: [&str; 6] =
    ["cert-file", "key-file", "trusted-ca-file", "peer-cert-file", "peer-key-file", "peer-trusted-ca-file"];

/// Returns the names of the Secrets that the other functions of this module, and the members' TLS flags, refer to.
pub(super) fn secret_names(members: &[EtcdPod], target: Option<&Target>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for member in members {
        let tls_keys = TLS_FILE_FLAGS.iter().flat_map(|flag| volumes::secret_keys(member, flag));
        names.extend(tls_keys.chain(root_password_keys(member)).map(|key| key.secret));
    }
    if let Some(target) = target {
        names.extend(target.client.iter().map(|client| client.secret.clone()));
        names.extend(target.client.iter().chain(&target.peer).map(|tls| tls.ca_secret().to_owned()));
        names.extend(target.login.iter().map(|login| login.secret.clone()));
    }
    names
}

fn value(objects: &NamespaceObjects, secret: &str, key: &str) -> Option<String> {
    objects.secret_value(&[SecretKey { secret: secret.to_owned(), key: key.to_owned() }]).ok()?
}

pub(super) fn ca(objects: &NamespaceObjects, names: &ClientSecret) -> Option<Certificates> {
    Some(Certificates::from_pem(&value(objects, names.ca_secret(), &names.ca)?))
}

pub(super) fn identity(objects: &NamespaceObjects, names: &ClientSecret) -> Option<Credentials> {
    let certificate = value(objects, &names.secret, names.certificate.as_ref()?)?;
    let key = value(objects, &names.secret, names.key.as_ref()?)?;
    Some(Credentials { certificate, key })
}

pub(super) fn targets_login(objects: &NamespaceObjects, names: &PasswordLogin) -> MemberLogin {
    login(objects, &names.user, &[SecretKey { secret: names.secret.clone(), key: names.key.clone() }])
}

pub(super) fn pods_login(objects: &NamespaceObjects, pod: &EtcdPod) -> MemberLogin {
    login(objects, "root", &root_password_keys(pod))
}

/// Returns the Secret keys that may hold the password of `root`, from the variables that Bitnami's image reads. As in
/// that image, the file comes first.
fn root_password_keys(pod: &EtcdPod) -> Vec<SecretKey> {
    let mut keys = volumes::secret_keys(pod, "root-password-file");
    let variables = pod.container.env.iter().flatten().filter(|variable| variable.name == "ETCD_ROOT_PASSWORD");
    let references = variables.filter_map(|variable| variable.value_from.as_ref()?.secret_key_ref.as_ref());
    keys.extend(references.map(|reference| SecretKey { secret: reference.name.clone(), key: reference.key.clone() }));
    keys
}

/// Returns the login whose password is in the first of `candidates` that exists.
fn login(objects: &NamespaceObjects, user: &str, candidates: &[SecretKey]) -> MemberLogin {
    let mut missing = Ok(None);
    for candidate in candidates {
        let source = format!("the Secret {}", candidate.secret);
        match objects.secret_value(std::slice::from_ref(candidate)) {
            // A Secret that was made from a file ends in a line break, which a start script's `$(cat FILE)` drops.
            Ok(Some(text)) => return Ok(Some(KnownLogin::new(user, text.trim_end_matches(['\r', '\n']), &source))),
            Ok(None) => missing = Err(format!("{source} has no key {}", candidate.key)),
            Err(why) => missing = Err(format!("{source} cannot be read ({why})")),
        }
    }
    missing
}
