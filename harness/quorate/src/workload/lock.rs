//! The calls that win and give up a lock or an election.

use etcd_client::{Client, Error, LeaderKey, LockOptions, ResignOptions, ResponseHeader};

/// What an owner needs in order to give up what it has won.
#[derive(Clone)]
pub(crate) enum Won {
    Lock(Vec<u8>),
    Election(Option<LeaderKey>),
}

/// Takes the lock `name`. With a `value`, campaigns in the election `name` instead. Also returns the reply's revision.
pub(crate) async fn win(
    mut client: Client,
    name: &str,
    lease: i64,
    value: Option<&str>,
) -> Result<(Won, Option<i64>), Error> {
    Ok(match value {
        None => {
            let reply = client.lock(name, Some(LockOptions::new().with_lease(lease))).await?;
            (Won::Lock(reply.key().into()), reply.header().map(ResponseHeader::revision))
        }
        Some(value) => {
            let mut reply = client.campaign(name, value, lease).await?;
            (Won::Election(reply.take_leader()), reply.header().map(ResponseHeader::revision))
        }
    })
}

impl Won {
    /// Unlocks or resigns, and returns the reply's revision.
    pub async fn give_up(self, mut client: Client) -> Result<Option<i64>, Error> {
        let header = match self {
            Won::Lock(key) => client.unlock(key).await?.take_header(),
            Won::Election(key) => {
                client.resign(key.map(|key| ResignOptions::new().with_leader(key))).await?.take_header()
            }
        };
        Ok(header.as_ref().map(ResponseHeader::revision))
    }
}
