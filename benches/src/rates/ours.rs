//! The work, done by cloakroom.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use axum::{Router, extract::Path, routing::get};
use cloakroom::{
    Secret, Session, Sessions, Store,
    cache::Cache,
    code::{Codes, Recipient},
    limit::RateLimiter,
    lock::Locks,
    queue::Queue,
};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::{
    calls,
    jobs::{DEVICES, KEYS, Operation, Work, check_row, load_row, logins, operation},
};
use crate::site::Site;

pub async fn prepare(work: Work, url: &str) -> Result<Operation> {
    let store = Store::connect(url).await?;
    Ok(match work {
        Work::Login | Work::CrowdedLogin => logins(app(&Sessions::builder(store).build()?), work),
        Work::RecordedLogin => {
            logins(app(&Sessions::builder(store).record_events().build()?), work)
        }
        Work::HeavyLogin => {
            let site = Site::new(Sessions::builder(store).build()?, 20_000);
            operation(site, |site, _| async move {
                site.get("/user", &site.sign_in(0).await?).await.map(drop)
            })
        }
        Work::Push => {
            operation(Queue::<usize>::builder(store, "jobs").build()?, |queue, n| async move {
                Ok(queue.push(&n).await.map(drop)?)
            })
        }
        Work::Call(call) => calls::prepare(call, store).await?,
        Work::List => {
            let sessions = Sessions::builder(store).build()?;
            let login = logins(app(&sessions), work);
            for n in 0..DEVICES {
                login(n).await?;
            }
            operation(sessions, |sessions, _| async move {
                ensure!(sessions.list(0).await?.len() == DEVICES, "devices are missing");
                Ok(())
            })
        }
        Work::Code => {
            let secret = Secret::new(rand::random::<[u8; 32]>())?;
            operation(Codes::builder(store, "login", secret).build()?, |codes, n| async move {
                let recipient = Recipient::parse(&format!("user{n}@example.com"))?;
                let code = codes.issue(&recipient).await?;
                Ok(codes.verify(&recipient, code.as_str()).await?)
            })
        }
        Work::CacheHit | Work::CacheMiss => {
            operation(Cache::<Value>::builder(store, "rows").build()?, move |cache, n| async move {
                let id = work.row(n);
                let load = || async move { Ok::<_, Infallible>(Some(load_row(id))) };
                check_row(&cache.get_or_load(id, load).await?.context("no row")?, id)
            })
        }
        Work::Lock => operation(Locks::builder(store, "rows").build()?, |locks, n| async move {
            Ok(locks.try_acquire(n).await?.release().await?)
        }),
        Work::Limit => {
            let limiter = RateLimiter::builder(store, "api").quota(10_000, Duration::from_secs(60));
            operation(limiter.build()?, |limiter, n| async move {
                Ok(limiter.check(n % KEYS).await.map(drop)?)
            })
        }
        Work::Queue => {
            let queue = Queue::<usize>::builder(store, "jobs").build()?;
            let done = Arc::new(Semaphore::new(0));
            let worker_done = done.clone();
            let handler = move |_| {
                worker_done.add_permits(1);
                async { Ok::<_, Infallible>(()) }
            };
            tokio::spawn(queue.work(handler, pending::<()>()));
            operation((queue, done), |(queue, done), n| async move {
                queue.push(&n).await?;
                done.acquire().await?.forget();
                Ok(())
            })
        }
    })
}

fn app(sessions: &Sessions) -> Router {
    let login = async |Path(user): Path<usize>, session: Session| session.login(user).await;
    Router::new().route("/{user}", get(login)).layer(sessions.layer())
}
