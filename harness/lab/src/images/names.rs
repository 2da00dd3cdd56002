//! The parts of an image's name: `REPOSITORY`, then `:TAG`, `@DIGEST` or both.

/// Returns `name`, with `:latest` appended if it has neither a tag nor a digest.
pub(crate) fn tagged(name: &str) -> String {
    let has_tag = name.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
    if has_tag { name.to_owned() } else { format!("{name}:latest") }
}

/// Returns the digest in `name`, such as `sha256:HEX`.
pub(crate) fn digest_of(name: &str) -> Option<&str> {
    name.split_once('@').map(|(_, digest)| digest)
}

/// Returns `name` without its tag if it also has a digest. Docker and containerd look up such a name by its digest
/// alone.
pub(crate) fn without_ignored_tag(name: &str) -> String {
    let Some((before_digest, digest)) = name.split_once('@') else { return name.to_owned() };
    // A colon that is followed by a slash comes before a registry's port.
    match before_digest.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
        Some((repository, _tag)) => format!("{repository}@{digest}"),
        None => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_is_dropped_only_beside_a_digest_and_a_port_is_no_tag() {
        let names = ["etcd:1", "etcd:1@sha256:aa", "host:5000/etcd@sha256:aa", "host:5000/etcd:1@sha256:aa"];
        let expected = ["etcd:1", "etcd@sha256:aa", "host:5000/etcd@sha256:aa", "host:5000/etcd@sha256:aa"];
        assert_eq!(names.map(without_ignored_tag), expected);
        assert_eq!(["host:5000/etcd", "etcd@sha256:aa"].map(tagged), ["host:5000/etcd:latest", "etcd@sha256:aa"]);
    }
}
