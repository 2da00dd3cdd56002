//! An administrator's calls: compaction, defragmentation, alarms and users.

use super::{CallError, CallResult, MemberClient, ScriptedState, revision_of};
use etcd_client::{AlarmAction, AlarmOptions, AlarmType, CompactionOptions, Permission, UserAddOptions};
use quorate_spec::{Alarm, Auth, User};

/// The name of etcd's administrator, and also the name of the administrator's role.
const ROOT: &str = "root";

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

pub(super) async fn auth(client: &MemberClient, auth: &Auth) -> CallResult {
    for user in &auth.users {
        add_user(client, user).await?;
    }
    match auth.enabled {
        Some(true) => enable_auth(client).await?,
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

/// Enables authentication, after giving the role `root` to two users. One is `root`, which etcd requires. The other is
/// the common name of Quorate's own client certificate, so that Quorate keeps its access.
async fn enable_auth(client: &MemberClient) -> Result<(), CallError> {
    let quorate_user = client.etcd.common_name()?;
    let enable = |mut etcd: etcd_client::Client| async move {
        let existing = etcd.user_list().await?;
        for name in [ROOT, &quorate_user] {
            if !existing.users().iter().any(|user| user == name) {
                etcd.user_add(name, "", Some(UserAddOptions::new().with_no_pwd())).await?;
            }
            etcd.user_grant_role(name, ROOT).await?;
        }
        etcd.auth_enable().await.map(drop)
    };
    client.call(enable).await
}
