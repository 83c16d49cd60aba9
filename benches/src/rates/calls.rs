//! Calls that have no counterpart in plain commands.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use cloakroom::{
    Secret, Sessions, Store,
    cache::Cache,
    code::{Codes, Recipient},
    lock::Locks,
};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::jobs::{Call, Operation, operation};
use crate::{data, site::Site};

const TTL: Duration = Duration::from_secs(600);
/// More than there are callers, so that few meet at one session.
const SESSIONS: usize = 300;

pub async fn prepare(call: Call, store: Store) -> Result<Operation> {
    let site = |size| anyhow::Ok(Site::new(Sessions::builder(store.clone()).build()?, size));
    let codes =
        || anyhow::Ok(Codes::builder(store.clone(), "login", Secret::new([7; 32])?).build()?);
    let recipient = |n| Recipient::parse(&format!("user{n}@example.com"));
    Ok(match call {
        Call::Table(size) => {
            let table = store.table::<(u8, String)>("draft", "mails");
            operation((table, Arc::new((0, data::token(size)))), |(table, row), n| async move {
                table.set(n, &*row, TTL).await?;
                ensure!(table.get(n).await?.as_ref() == Some(&*row), "another row came back");
                table.update(n, TTL, |row| (1, row.unwrap_or_default().1)).await?;
                ensure!(
                    table.take(n).await?.is_some_and(|(count, _)| count == 1),
                    "an update was lost"
                );
                Ok(())
            })
        }
        Call::Open(size) | Call::InsertFor(size) => {
            let site = site(size)?;
            let ids: Arc<[String]> = sign_in(&site, 0..SESSIONS).await?.into();
            operation((site.sessions, ids), move |(sessions, ids), n| async move {
                let session = sessions.open(&ids[n % SESSIONS]).await?.context("no session")?;
                match call {
                    Call::Open(_) => ensure!(session.user().await?.is_some(), "no user"),
                    _ => session.insert_for("state", n, TTL).await?,
                }
                Ok(())
            })
        }
        Call::Reauthenticate => operation(site(100)?, |site, n| async move {
            site.get("/again", &site.sign_in(n).await?).await.map(drop)
        }),
        Call::UpdateAll(devices) => {
            let site = site(100)?;
            sign_in(&site, std::iter::repeat_n(0, devices)).await?;
            operation(site.sessions, move |sessions, n| async move {
                ensure!(
                    sessions.update_all(0, "role", |_| n).await? == devices,
                    "a device was missed"
                );
                Ok(())
            })
        }
        Call::RevokeAll(devices) => operation(site(100)?, move |site, n| async move {
            for _ in 0..devices {
                site.sign_in(n).await?;
            }
            ensure!(site.sessions.revoke_all(n).await? == devices, "a device was missed");
            Ok(())
        }),
        Call::RevokeWhere(count) => {
            let site = site(100)?;
            sign_in(&site, 0..count).await?;
            operation(site.sessions, move |sessions, n| async move {
                let (user, tested) = (n.to_string(), AtomicUsize::new(n));
                let revoked = sessions.revoke_where(|session| {
                    tested.fetch_add(1, Relaxed);
                    session.user() == Some(&user)
                });
                ensure!(
                    revoked.await? == 1 && tested.into_inner() >= count,
                    "a session was missed"
                );
                Ok(())
            })
        }
        Call::Link => operation(codes()?, move |codes, n| async move {
            let link = codes.link(&codes.issue(&recipient(n)?).await?)?;
            Ok(codes.verify_link(link.as_str()).await.map(drop)?)
        }),
        Call::CancelCode => operation(codes()?, move |codes, n| async move {
            codes.issue(&recipient(n)?).await?;
            Ok(codes.cancel(&recipient(n)?).await?)
        }),
        Call::ClearCache => {
            operation(Cache::<u8>::builder(store, "rows").build()?, |cache, _| async move {
                Ok(cache.clear().await?)
            })
        }
        Call::RunLocked => {
            operation(Locks::builder(store, "rows").build()?, |locks, n| async move {
                Ok(locks.run(n, TTL, async |_| ()).await?)
            })
        }
    })
}

/// Signs each user in and comes back once, and gives the ids.
async fn sign_in(site: &Site, users: impl Iterator<Item = usize>) -> Result<Vec<String>> {
    let join = async |user| site.get("/user", &site.sign_in(user).await?).await;
    stream::iter(users).map(join).buffered(32).try_collect().await
}
