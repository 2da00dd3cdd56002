//! Facts that a history holds only inside a sentence. The recorder writes each with `Display`, and the judge reads it
//! back with `parse`.

use std::fmt;

/// The pods that a drain evicted. A drain's proof starts with this phrase.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EvictedPods(pub Vec<String>);

impl EvictedPods {
    pub fn parse(proof: &str) -> Option<Self> {
        let (list, _rest) = proof.strip_prefix("evicted [")?.split_once(']')?;
        Some(Self(list.split_terminator(", ").map(str::to_owned).collect()))
    }
}

impl fmt::Display for EvictedPods {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "evicted [{}]", self.0.join(", "))
    }
}

/// The Kubernetes objects that should have been deleted and still exist. A failed step reports this as what it saw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectsLeft(pub String);

impl ObjectsLeft {
    pub fn parse(saw: &str) -> Option<Self> {
        saw.strip_suffix(" left").map(|objects| Self(objects.to_owned()))
    }
}

impl fmt::Display for ObjectsLeft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} left", self.0)
    }
}

/// A pod that is Ready although its member does not serve. A failed `true-status` lists these among what it saw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReadyWithoutServing<'a>(pub &'a str);

impl<'a> ReadyWithoutServing<'a> {
    pub fn parse(claim: &'a str) -> Option<Self> {
        claim.strip_prefix("the pod ")?.strip_suffix(" is ready, but it does not serve").map(Self)
    }
}

impl fmt::Display for ReadyWithoutServing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the pod {} is ready, but it does not serve", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evicted_pods_are_read_from_the_start_of_a_proof() {
        for phrase in ["evicted []", "evicted [etcd-0]", "evicted [etcd-0, etcd-1]"] {
            let pods = EvictedPods::parse(&format!("{phrase}, then stopped the node")).unwrap();
            assert_eq!(pods.to_string(), phrase);
        }
        assert_eq!(EvictedPods::parse("worker is cordoned"), None);
    }

    #[test]
    fn objects_left_are_read_as_they_are_written() {
        let objects = ObjectsLeft("Service a, Secret b".to_owned());
        assert_eq!(ObjectsLeft::parse(&objects.to_string()), Some(objects));
        assert_eq!(ObjectsLeft::parse("no such object"), None);
    }
}
