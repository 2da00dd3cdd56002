//! Sends a session's requests to etcd, and converts etcd's responses to the history's replies.

use crate::workload::grpc::to_text;
use etcd_client as etcd;
use etcd_client::{Client, Error, ResponseHeader, TxnOp, TxnOpResponse};
use quorate_judge::history::api::{
    Compare, Event, KeyValue, Keys, Op, Operand, PREFIX, Put, Range, Relation, Reply, SortTarget, Txn,
};

/// In seconds. No session lasts this long.
const LEASE_TTL: i64 = 86_400;

/// The revision in a reply's header, and the reply.
pub(super) type Answer = Result<(i64, Reply), Error>;

/// The prefix of one session's keys.
pub(super) struct Prefix(pub String);

fn revision_in(header: Option<&ResponseHeader>) -> i64 {
    header.map_or(0, ResponseHeader::revision)
}

pub(super) async fn grant(mut client: Client, lease: i64) -> Answer {
    let response = client.lease_grant(LEASE_TTL, Some(etcd::LeaseGrantOptions::new().with_id(lease))).await?;
    Ok((revision_in(response.header()), Reply::Done))
}

pub(super) async fn revoke(mut client: Client, lease: i64) -> Answer {
    Ok((revision_in(client.lease_revoke(lease).await?.header()), Reply::Done))
}

impl Prefix {
    pub fn of(session: u64) -> Self {
        Self(format!("{PREFIX}{session}/"))
    }

    pub async fn send(&self, mut client: Client, op: &Op) -> Answer {
        Ok(match op {
            Op::Put(put) => {
                let response = client.put(self.key(&put.key), put.value.as_str(), put_options(put)).await?;
                (revision_in(response.header()), self.reply(TxnOpResponse::Put(response)))
            }
            Op::Range(range) => {
                let response = client.get(self.key(&range.keys.key), self.range_options(range)).await?;
                (revision_in(response.header()), self.reply(TxnOpResponse::Get(response)))
            }
            Op::Delete { keys, prev_kv } => {
                let response = client.delete(self.key(&keys.key), self.delete_options(keys, *prev_kv)).await?;
                (revision_in(response.header()), self.reply(TxnOpResponse::Delete(response)))
            }
            Op::Txn(txn) => {
                let response = client.txn(self.txn(txn)).await?;
                (revision_in(response.header()), self.reply(TxnOpResponse::Txn(response)))
            }
        })
    }

    fn key(&self, key: &str) -> String {
        if key.is_empty() { String::new() } else { format!("{}{key}", self.0) }
    }

    fn end(&self, keys: &Keys) -> String {
        self.key(keys.end.as_deref().unwrap_or_default())
    }

    fn range_options(&self, range: &Range) -> Option<etcd::GetOptions> {
        let mut options = etcd::GetOptions::new()
            .with_range(self.end(&range.keys))
            .with_revision(range.revision)
            .with_limit(range.limit)
            .with_min_mod_revision(range.mod_revisions.min)
            .with_max_mod_revision(range.mod_revisions.max)
            .with_min_create_revision(range.create_revisions.min)
            .with_max_create_revision(range.create_revisions.max);
        if let Some(sort) = range.sort {
            let target = match sort.by {
                SortTarget::Key => etcd::SortTarget::Key,
                SortTarget::Version => etcd::SortTarget::Version,
                SortTarget::Create => etcd::SortTarget::Create,
                SortTarget::Mod => etcd::SortTarget::Mod,
                SortTarget::Value => etcd::SortTarget::Value,
            };
            let order = if sort.descending { etcd::SortOrder::Descend } else { etcd::SortOrder::Ascend };
            options = options.with_sort(target, order);
        }
        options = with_if(options, range.keys_only, etcd::GetOptions::with_keys_only);
        options = with_if(options, range.count_only, etcd::GetOptions::with_count_only);
        Some(with_if(options, range.serializable, etcd::GetOptions::with_serializable))
    }

    fn delete_options(&self, keys: &Keys, prev_kv: bool) -> Option<etcd::DeleteOptions> {
        Some(with_if(
            etcd::DeleteOptions::new().with_range(self.end(keys)),
            prev_kv,
            etcd::DeleteOptions::with_prev_key,
        ))
    }

    fn txn(&self, txn: &Txn) -> etcd::Txn {
        let convert = |op: &Op| match op {
            Op::Put(put) => TxnOp::put(self.key(&put.key), put.value.as_str(), put_options(put)),
            Op::Range(range) => TxnOp::get(self.key(&range.keys.key), self.range_options(range)),
            Op::Delete { keys, prev_kv } => TxnOp::delete(self.key(&keys.key), self.delete_options(keys, *prev_kv)),
            Op::Txn(nested) => TxnOp::txn(self.txn(nested)),
        };
        etcd::Txn::new()
            .when(Vec::from_iter(txn.when.iter().map(|compare| self.compare(compare))))
            .and_then(Vec::from_iter(txn.then.iter().map(convert)))
            .or_else(Vec::from_iter(txn.otherwise.iter().map(convert)))
    }

    fn compare(&self, Compare { keys, relation, operand }: &Compare) -> etcd::Compare {
        let key = self.key(&keys.key);
        let relation = match relation {
            Relation::Equal => etcd::CompareOp::Equal,
            Relation::NotEqual => etcd::CompareOp::NotEqual,
            Relation::Greater => etcd::CompareOp::Greater,
            Relation::Less => etcd::CompareOp::Less,
        };
        let compare = match operand {
            Operand::Version(version) => etcd::Compare::version(key, relation, *version),
            Operand::Create(revision) => etcd::Compare::create_revision(key, relation, *revision),
            Operand::Mod(revision) => etcd::Compare::mod_revision(key, relation, *revision),
            Operand::Value(value) => etcd::Compare::value(key, relation, value.as_str()),
            Operand::Lease(lease) => etcd::Compare::lease(key, relation, *lease),
        };
        compare.with_range(self.end(keys))
    }

    fn reply(&self, response: TxnOpResponse) -> Reply {
        let all = |kvs: &[etcd::KeyValue]| kvs.iter().map(|kv| self.key_value(kv)).collect();
        match response {
            TxnOpResponse::Put(put) => Reply::Put { previous: put.prev_key().map(|kv| self.key_value(kv)) },
            TxnOpResponse::Get(get) => Reply::Range { kvs: all(get.kvs()), count: get.count(), more: get.more() },
            TxnOpResponse::Delete(delete) => {
                Reply::Delete { deleted: delete.deleted(), previous: all(delete.prev_kvs()) }
            }
            TxnOpResponse::Txn(txn) => {
                let replies = txn.op_responses().into_iter().map(|response| self.reply(response)).collect();
                Reply::Txn { succeeded: txn.succeeded(), replies }
            }
        }
    }

    pub fn event(&self, event: &etcd::Event) -> Event {
        Event {
            is_put: event.event_type() == etcd::EventType::Put,
            kv: event.kv().map(|kv| self.key_value(kv)).unwrap_or_default(),
            previous: event.prev_kv().map(|kv| self.key_value(kv)),
        }
    }

    /// Another program's key or value is no business of the history's. It is recorded as wrong, without its text.
    fn key_value(&self, kv: &etcd::KeyValue) -> KeyValue {
        let Some(key) = kv.key().strip_prefix(self.0.as_bytes()) else {
            return KeyValue { key: "a key outside the session".to_owned(), ..KeyValue::default() };
        };
        KeyValue {
            key: to_text(key).to_string(),
            value: to_text(kv.value()).to_string(),
            create_revision: kv.create_revision(),
            mod_revision: kv.mod_revision(),
            version: kv.version(),
            lease: kv.lease(),
        }
    }
}

fn put_options(put: &Put) -> Option<etcd::PutOptions> {
    let options = with_if(etcd::PutOptions::new().with_lease(put.lease), put.prev_kv, etcd::PutOptions::with_prev_key);
    let options = with_if(options, put.ignore_value, etcd::PutOptions::with_ignore_value);
    Some(with_if(options, put.ignore_lease, etcd::PutOptions::with_ignore_lease))
}

pub(super) fn with_if<T>(options: T, is_wanted: bool, with: fn(T) -> T) -> T {
    if is_wanted { with(options) } else { options }
}
