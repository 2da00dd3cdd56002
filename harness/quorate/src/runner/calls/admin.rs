//! An administrator's calls: compaction, defragmentation, alarms and users.

use super::{CallError, CallResult, MemberClient, ScriptedState, revision_of};
use crate::runner::cluster::Account;
use etcd_client::{AlarmAction, AlarmOptions, AlarmType, CompactionOptions, Permission};
use quorate_spec::{Alarm, Auth, Etcd, User};

/// `revision` is `latest`, a number, or the name of a saved revision.
pub(super) async fn compact(client: &MemberClient, revision: &str, state: &ScriptedState) -> CallResult {
    let revision = if revision == "latest" {
        let reply = client.call(|mut etcd| async move { etcd.get("/", None).await }).await?;
        revision_of(reply.header()).unwrap_or(0)
    } else {
        state.revision(revision)?
    };
    let options = Some(CompactionOptions::new().with_physical());
    let reply = client.call(|mut etcd| async move { etcd.compact(revision, options).await }).await?;
    Ok(revision_of(reply.header()))
}

pub(super) async fn defragment(client: &MemberClient) -> CallResult {
    client.call(|mut etcd| async move { etcd.defragment().await }).await?;
    Ok(None)
}

/// Deactivates the alarm once for each member that raised it, because etcd keeps a separate alarm for each.
pub(super) async fn disarm(client: &MemberClient, alarm: Alarm) -> CallResult {
    let alarm_type = if alarm == Alarm::Corrupt { AlarmType::Corrupt } else { AlarmType::Nospace };
    let reply =
        client.call(|mut etcd| async move { etcd.alarm(AlarmAction::Get, AlarmType::None, None).await }).await?;
    let raised = reply.alarms().iter().filter(|raised| raised.alarm() == alarm_type);
    let member_ids: Vec<u64> = raised.map(|raised| raised.member_id()).collect();
    if member_ids.is_empty() {
        return Err(CallError::WrongReply { expected: format!("a {alarm} alarm to disarm"), saw: "none".to_owned() });
    }
    for member_id in member_ids {
        let mut options = AlarmOptions::new();
        options.with_member(member_id);
        client
            .call(|mut etcd| async move { etcd.alarm(AlarmAction::Deactivate, alarm_type, Some(options)).await })
            .await?;
    }
    Ok(None)
}

pub(super) async fn auth(client: &MemberClient, auth: &Auth, settings: &Etcd) -> CallResult {
    for user in &auth.users {
        add_user(client, user).await?;
    }
    match auth.enabled {
        Some(true) => {
            let account = Account::choose(&client.etcd, settings)?;
            client.call(|etcd| account.enable_authentication(etcd)).await?;
        }
        Some(false) => client.call(|mut etcd| async move { etcd.auth_disable().await.map(drop) }).await?,
        None => {}
    }
    Ok(None)
}

/// Adds the user, and a role of the same name that has the user's permissions.
async fn add_user(client: &MemberClient, user: &User) -> Result<(), CallError> {
    let name = &user.name;
    let read = user.read.iter().map(|prefix| Permission::read(prefix.as_str()));
    let write = user.write.iter().map(|prefix| Permission::read_write(prefix.as_str()));
    let add = |mut etcd: etcd_client::Client| async move {
        etcd.user_add(name, &user.password, None).await?;
        etcd.role_add(name).await?;
        for permission in read.chain(write) {
            etcd.role_grant_permission(name, permission.with_prefix()).await?;
        }
        etcd.user_grant_role(name, name).await.map(drop)
    };
    client.call(add).await
}
