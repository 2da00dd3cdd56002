//! An administrator's calls: compaction, alarms and users.

use super::{Line, Miss, Named, Outcome, revision_of};
use etcd_client::{AlarmAction, AlarmOptions, AlarmType, CompactionOptions, Permission, UserAddOptions};
use quorate_spec::{Alarm, Auth, User};

const ROOT: &str = "root";

pub(super) async fn compact(line: &Line, revision: &str, named: &Named) -> Outcome {
    let revision = match revision {
        "latest" => {
            revision_of(line.call(|mut client| async move { client.get("/", None).await }).await?.header()).unwrap_or(0)
        }
        name => named.revision(name)?,
    };
    let options = Some(CompactionOptions::new().with_physical());
    Ok(revision_of(line.call(|mut client| async move { client.compact(revision, options).await }).await?.header()))
}

/// Each member that raised the alarm has its own.
pub(super) async fn disarm(line: &Line, alarm: Alarm) -> Outcome {
    let kind = if alarm == Alarm::Corrupt { AlarmType::Corrupt } else { AlarmType::Nospace };
    let listed =
        line.call(|mut client| async move { client.alarm(AlarmAction::Get, AlarmType::None, None).await }).await?;
    let raisers: Vec<u64> =
        listed.alarms().iter().filter(|one| one.alarm() == kind).map(|one| one.member_id()).collect();
    if raisers.is_empty() {
        return Err(Miss::Other { expected: format!("a {alarm} alarm to disarm"), saw: "none".to_owned() });
    }
    for raiser in raisers {
        let mut options = AlarmOptions::new();
        options.with_member(raiser);
        line.call(|mut client| async move { client.alarm(AlarmAction::Deactivate, kind, Some(options)).await }).await?;
    }
    Ok(None)
}

/// The user gets a role of the same name.
async fn add_user(line: &Line, User { name, password, read, write }: &User) -> Result<(), Miss> {
    let reads = read.iter().map(|prefix| Permission::read(prefix.as_str()));
    let permissions = reads.chain(write.iter().map(|prefix| Permission::read_write(prefix.as_str())));
    line.call(|mut client| async move {
        client.user_add(name, password, None).await?;
        client.role_add(name).await?;
        for permission in permissions {
            client.role_grant_permission(name, permission.with_prefix()).await?;
        }
        client.user_grant_role(name, name).await.map(drop)
    })
    .await
}

/// etcd needs a user `root`, and the harness needs to be able to do all that it could before.
async fn enable(line: &Line) -> Result<(), Miss> {
    let own = line.etcd.common_name()?;
    line.call(|mut client| async move {
        let known = client.user_list().await?;
        for name in [ROOT, &own] {
            if !known.users().iter().any(|user| user == name) {
                client.user_add(name, "", Some(UserAddOptions::new().with_no_pwd())).await?;
            }
            client.user_grant_role(name, ROOT).await?;
        }
        client.auth_enable().await.map(drop)
    })
    .await
}

pub(super) async fn auth(line: &Line, auth: &Auth) -> Outcome {
    for user in &auth.users {
        add_user(line, user).await?;
    }
    match auth.enabled {
        Some(true) => enable(line).await?,
        Some(false) => line.call(|mut client| async move { client.auth_disable().await.map(drop) }).await?,
        None => {}
    }
    Ok(None)
}
