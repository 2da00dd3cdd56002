//! Decides when etcd's refusals mean that Quorate lacks a login.

use super::error::{LOGIN_ERRORS, token_refused};
use crate::host::wait;
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::Instant;

/// A member forgets its tokens when it restarts, and a learner refuses a token until it has applied that login. Neither
/// lasts this long.
const LASTING: Duration = Duration::from_secs(10);
/// Refusals that are further apart than this are unrelated.
const LONGEST_GAP: Duration = Duration::from_secs(3);

/// For each member, the times of the first and the last of its latest series of refused tokens.
#[derive(Default)]
pub(super) struct Refusals(HashMap<String, (Instant, Instant)>);

impl Refusals {
    /// Notes a failed call. If it shows that Quorate has no login that may make the call, returns the reason.
    pub fn lack_of_login(&mut self, member: &str, error: &anyhow::Error, has_login: bool) -> Option<String> {
        let reason = if has_login && token_refused(error) {
            self.is_lasting(member).then(|| format!("{member} keeps refusing the tokens of Quorate's login"))?
        } else if !LOGIN_ERRORS.contains(&error.to_string().as_str()) {
            return None;
        } else if has_login {
            "Quorate's login is wrong, or its user lacks the role root".to_owned()
        } else {
            "authentication is on and Quorate has no login".to_owned()
        };
        Some(format!("etcd refused Quorate's own calls ({error}), because {reason}"))
    }

    fn is_lasting(&mut self, member: &str) -> bool {
        let now = Instant::now();
        let (first, last) = self.0.entry(member.to_owned()).or_insert((now, now));
        if now - *last > wait::scaled(LONGEST_GAP) {
            *first = now;
        }
        *last = now;
        now - *first >= wait::scaled(LASTING)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use anyhow::anyhow;

    fn first_call(error: &'static str, has_login: bool) -> Option<String> {
        Refusals::default().lack_of_login("etcd-0", &anyhow!(error), has_login)
    }

    #[test]
    fn one_refused_token_shows_a_lack_of_login_only_if_there_is_no_login() {
        for error in ["etcdserver: invalid auth token", "etcdserver: user name is empty", "auth: user name is empty"] {
            assert!(first_call(error, false).unwrap().ends_with("Quorate has no login"));
            assert_eq!(first_call(error, true), None);
        }
    }

    #[test]
    fn a_refused_login_is_not_called_a_missing_one() {
        for error in ["etcdserver: permission denied", "etcdserver: authentication failed, invalid user ID or password"]
        {
            assert!(first_call(error, true).unwrap().contains("login is wrong"));
        }
        assert_eq!(first_call("etcdserver: leader changed", false), None);
    }

    #[tokio::test(start_paused = true)]
    async fn only_an_unbroken_series_of_refused_tokens_is_a_lack_of_login() {
        for (gap, is_lasting) in [(LONGEST_GAP, true), (2 * LONGEST_GAP, false)] {
            let mut refusals = Refusals::default();
            let mut reason = None;
            for _ in 0..5 {
                reason = refusals.lack_of_login("etcd-0", &anyhow!("etcdserver: invalid auth token"), true);
                tokio::time::advance(wait::scaled(gap)).await;
            }
            assert_eq!(reason.is_some_and(|reason| reason.contains("etcd-0 keeps refusing")), is_lasting);
        }
    }
}
