//! Reads and writes of keys.

use super::{CallError, CallResult, MemberClient, ScriptedState, revision_of};
use etcd_client::{DeleteOptions, GetOptions, GetResponse, KeyValue, PutOptions, SortOrder, SortTarget};
use futures::{StreamExt, TryStreamExt, stream};
use quorate_spec::{Delete, Get, Put, SortBy};

/// How many puts of a step with `times: N` are in flight at once. Concurrent writes share an fsync, which makes them
/// faster.
const CONCURRENT_PUTS: usize = 32;

/// Returns the highest revision among the replies.
pub(super) async fn put(client: &MemberClient, put: &Put, state: &ScriptedState) -> CallResult {
    let mut options = PutOptions::new();
    if let Some(name) = &put.lease {
        options = options.with_lease(state.lease(name)?.id());
    }
    if put.previous.is_some() {
        options = options.with_prev_key();
    }
    if put.ignore_value {
        options = options.with_ignore_value();
    }
    if put.ignore_lease {
        options = options.with_ignore_lease();
    }
    let size = put.size.map_or(0, |size| size.0 as usize);
    let value = &put.value.clone().unwrap_or_else(|| "x".repeat(size));
    let put_once = |_| {
        let options = options.clone();
        client.call(|mut etcd| async move { etcd.put(put.key.as_str(), value.as_str(), Some(options)).await })
    };
    let mut replies = stream::iter(0..put.times.unwrap_or(1)).map(put_once).buffer_unordered(CONCURRENT_PUTS);
    let mut highest_revision = None;
    while let Some(reply) = replies.try_next().await? {
        let previous = put.previous.as_ref().map(std::slice::from_ref);
        check_list("previous values", previous, reply.prev_key().map(KeyValue::value))?;
        highest_revision = highest_revision.max(revision_of(reply.header()));
    }
    Ok(highest_revision)
}

pub(super) async fn get(client: &MemberClient, get: &Get, state: &ScriptedState) -> CallResult {
    let (key, options) = (get.keys.key.as_str(), get_options(get, state)?);
    let reply = client.call(|mut etcd| async move { etcd.get(key, Some(options)).await }).await?;
    check_read(get, &reply)?;
    Ok(revision_of(reply.header()))
}

pub(super) fn get_options(get: &Get, state: &ScriptedState) -> anyhow::Result<GetOptions> {
    let number = |revision: &Option<String>| match revision.as_deref() {
        None | Some("latest") => Ok(0),
        Some(revision) => state.revision(revision),
    };
    let mut options = GetOptions::new()
        .with_revision(number(&get.revision)?)
        .with_limit(get.limit.unwrap_or(0).into())
        .with_min_mod_revision(number(&get.min_mod_revision)?)
        .with_max_mod_revision(number(&get.max_mod_revision)?)
        .with_min_create_revision(number(&get.min_create_revision)?)
        .with_max_create_revision(number(&get.max_create_revision)?);
    if get.sort_by.is_some() || get.descending {
        let target = match get.sort_by {
            None | Some(SortBy::Key) => SortTarget::Key,
            Some(SortBy::Version) => SortTarget::Version,
            Some(SortBy::Create) => SortTarget::Create,
            Some(SortBy::Mod) => SortTarget::Mod,
            Some(SortBy::Value) => SortTarget::Value,
        };
        options = options.with_sort(target, if get.descending { SortOrder::Descend } else { SortOrder::Ascend });
    }
    if get.keys.prefix {
        options = options.with_prefix();
    }
    if get.serializable {
        options = options.with_serializable();
    }
    if get.keys_only {
        options = options.with_keys_only();
    }
    Ok(if get.count_only { options.with_count_only() } else { options })
}

/// Fails unless the reply is what the step expects.
pub(super) fn check_read(get: &Get, reply: &GetResponse) -> Result<(), CallError> {
    let (key, found) = (&get.keys.key, reply.kvs());
    let counted = if get.count_only { reply.count() as usize } else { found.len() };
    if let Some(count) = get.count.filter(|count| *count != counted) {
        return Err(CallError::WrongReply { expected: format!("{count} keys at {key}"), saw: counted.to_string() });
    }
    if let Some(value) = &get.value {
        let wrong_reply = |saw| Err(CallError::WrongReply { expected: format!("`{value}` at {key}"), saw });
        if found.is_empty() {
            return wrong_reply("no such key".to_owned());
        }
        if let Some(different) = found.iter().find(|kv| kv.value() != value.as_bytes()) {
            return wrong_reply(format!("`{:.200}`", String::from_utf8_lossy(different.value())));
        }
    }
    check_list("keys", get.returns.as_deref(), found.iter().map(KeyValue::key))
}

pub(super) async fn delete(client: &MemberClient, delete: &Delete) -> CallResult {
    let mut options = DeleteOptions::new();
    if delete.keys.prefix {
        options = options.with_prefix();
    }
    if delete.previous.is_some() {
        options = options.with_prev_key();
    }
    let reply =
        client.call(|mut etcd| async move { etcd.delete(delete.keys.key.as_str(), Some(options)).await }).await?;
    check_list("previous values", delete.previous.as_deref(), reply.prev_kvs().iter().map(KeyValue::value))?;
    Ok(revision_of(reply.header()))
}

/// Fails if a list is expected, and the reply has another.
fn check_list<'a>(
    what: &str,
    expected: Option<&[String]>,
    seen: impl IntoIterator<Item = &'a [u8]>,
) -> Result<(), CallError> {
    let Some(expected) = expected else { return Ok(()) };
    let seen = Vec::from_iter(seen.into_iter().map(String::from_utf8_lossy));
    if seen == expected {
        return Ok(());
    }
    Err(CallError::WrongReply {
        expected: format!("the {what} [{}]", expected.join(", ")),
        saw: format!("[{:.400}]", seen.join(", ")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_must_have_the_same_items_in_the_same_order() {
        let expected = ["a".to_owned(), "b".to_owned()];
        let passes = |seen: &[&str]| check_list("keys", Some(&expected), seen.iter().map(|key| key.as_bytes())).is_ok();
        assert!(passes(&["a", "b"]));
        assert!(!passes(&["b", "a"]) && !passes(&["a"]) && !passes(&[]));
    }
}
