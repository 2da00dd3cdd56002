//! Version numbers of etcd, Kubernetes and Docker.

use std::cmp::Ordering;
use std::fmt;

/// A version such as `1.33`, `v3.5.16` or `3.6.0-rc.1`.
///
/// The order is numeric: 3.5 < 3.5.0-rc.1 < 3.5.0 < 3.5.16 < 3.10. So `version >= Version::new_minor(3, 5)` is true for
/// every 3.5 release and pre-release.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    /// `None` if the version names a whole minor release, such as `1.33`.
    pub patch: Option<u32>,
    /// What follows the first `-`, such as `rc.1`.
    pub pre_release: Option<String>,
}

/// One dot-separated part of a pre-release.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identifier<'a> {
    Number(u64),
    Text(&'a str),
}

impl Version {
    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self { major, minor, patch: Some(patch), pre_release: None }
    }

    pub const fn new_minor(major: u32, minor: u32) -> Self {
        Self { major, minor, patch: None, pre_release: None }
    }

    /// Returns `None` unless `text` has two or three numbers. A leading `v` and a suffix such as `+k3s1` are ignored.
    pub fn parse(text: &str) -> Option<Self> {
        let text = Self::strip_v(text);
        let without_build = text.split_once('+').map_or(text, |(version, _build)| version);
        let (numbers, pre_release) = match without_build.split_once('-') {
            Some((numbers, pre_release)) => (numbers, Some(pre_release.to_owned())),
            None => (without_build, None),
        };
        let numbers: Vec<u32> = numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        match numbers[..] {
            [major, minor] => Some(Self { major, minor, patch: None, pre_release }),
            [major, minor, patch] => Some(Self { major, minor, patch: Some(patch), pre_release }),
            _ => None,
        }
    }

    /// Returns `text` without a leading `v`, which is the form in which etcd reports its version. `text` need not be a
    /// valid version.
    pub fn strip_v(text: &str) -> &str {
        text.trim_start_matches('v')
    }

    /// Returns 3.5 for 3.5.16.
    pub fn minor_release(&self) -> Self {
        Self::new_minor(self.major, self.minor)
    }

    /// Returns 3.5.16 for `3.5.16-0`, and 1.33.1 for `1.33.1-eks-4f1a`.
    pub fn without_suffix(&self) -> Self {
        Self { pre_release: None, ..*self }
    }

    fn pre_release_identifiers(&self) -> impl Iterator<Item = Identifier<'_>> {
        let parts = self.pre_release.iter().flat_map(|pre_release| pre_release.split('.'));
        parts.map(|part| part.parse().map_or(Identifier::Text(part), Identifier::Number))
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.major, self.minor, self.patch)
            .cmp(&(other.major, other.minor, other.patch))
            // A release comes after its pre-releases.
            .then(self.pre_release.is_none().cmp(&other.pre_release.is_none()))
            .then_with(|| self.pre_release_identifiers().cmp(other.pre_release_identifiers()))
            // `==` tells `rc.1` from `rc.01`, so `cmp` must tell them apart too.
            .then_with(|| self.pre_release.cmp(&other.pre_release))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)?;
        if let Some(patch) = self.patch {
            write!(f, ".{patch}")?;
        }
        if let Some(pre_release) = &self.pre_release {
            write!(f, "-{pre_release}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> Version {
        Version::parse(text).expect(text)
    }

    #[test]
    fn versions_are_ordered_by_number_and_not_as_text() {
        let ascending =
            ["3.4.42", "3.5", "3.5.0-alpha.0", "3.5.0-rc.2", "3.5.0-rc.10", "3.5.0", "3.5.9", "3.5.16", "3.10", "10.0"];
        assert!(ascending.map(version).is_sorted_by(|earlier, later| earlier < later));
    }

    #[test]
    fn a_pre_release_keeps_its_patch_number() {
        assert!(version("3.5.16-rc.1") > version("3.5.15"));
        assert!(version("3.5.16-rc.1") < version("3.5.16"));
    }

    #[test]
    fn a_leading_v_and_build_metadata_are_ignored() {
        assert_eq!(version("v3.5.16"), Version::new(3, 5, 16));
        assert_eq!(version("v1.33.1+k3s1"), Version::new(1, 33, 1));
        assert_eq!(version("v3.6.0-rc.1").to_string(), "3.6.0-rc.1");
    }

    #[test]
    fn every_form_of_a_release_has_the_same_minor_release() {
        for text in ["1.33", "1.33.4", "v1.33.4", "1.33.0-rc.1", "v1.33.4-gke.1134000"] {
            assert_eq!(version(text).minor_release(), Version::new_minor(1, 33), "{text}");
        }
    }

    #[test]
    fn an_image_tag_or_a_vendor_suffix_can_be_dropped() {
        assert_eq!(version("3.5.16-0").without_suffix().to_string(), "3.5.16");
        assert_eq!(version("v1.33.1-eks-4f1a").without_suffix().to_string(), "1.33.1");
    }

    #[test]
    fn other_text_is_not_a_version() {
        for text in ["", "3", "latest", "3.5.", "3.x.1", "3.5.16.1"] {
            assert_eq!(Version::parse(text), None, "{text}");
        }
    }
}
