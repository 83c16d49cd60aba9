//! The work, done with plain fred commands on one connection.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use axum::{Router, extract::Path, routing::get};
use fred::prelude::*;
use tokio::sync::Semaphore;

use super::jobs::{DEVICES, KEYS, Operation, Work, check_row, load_row, logins, operation};
use crate::app::fred_pool;

const TTL: i64 = 1800;

pub async fn prepare(work: Work, url: &str) -> Result<Operation> {
    let redis = connect(url).await?;
    Ok(match work {
        Work::Login | Work::CrowdedLogin => {
            let handler = move |Path(user)| async move {
                let id = login(&redis, user).await.map_err(|error| error.to_string())?;
                Ok::<_, String>([("set-cookie", format!("id={id}"))])
            };
            logins(Router::new().route("/{user}", get(handler)), work)
        }
        Work::Push | Work::RecordedLogin | Work::HeavyLogin | Work::Call(_) => {
            bail!("this work has no plain form")
        }
        Work::List => {
            for _ in 0..DEVICES {
                login(&redis, 0).await?;
            }
            operation(redis, |redis, _| async move {
                let ids: Vec<String> = redis.smembers("user:0").await?;
                ensure!(
                    redis.mget::<Vec<String>, _>(ids).await?.len() == DEVICES,
                    "devices are missing"
                );
                Ok(())
            })
        }
        Work::Code => operation(redis, |redis, n| async move {
            let key = format!("code:user{n}@example.com");
            let code = format!("{:06}", rand::random_range(0..1_000_000));
            create(&redis, &key, &code).await?;
            ensure!(redis.getdel::<String, _>(key).await? == code, "wrong code");
            Ok(())
        }),
        Work::CacheHit | Work::CacheMiss => operation(redis, move |redis, n| async move {
            let id = work.row(n);
            let key = format!("row:{id}");
            if let Some(json) = redis.get::<Option<String>, _>(&key).await? {
                return check_row(&serde_json::from_str(&json)?, id);
            }
            create(&redis, &key, &load_row(id).to_string()).await
        }),
        Work::Lock => {
            let unlock: String = redis.script_load(include_str!("unlock.lua")).await?;
            operation((redis, unlock), |(redis, unlock), n| async move {
                let (key, owner) = (format!("lock:{n}"), random_id());
                create(&redis, &key, &owner).await?;
                ensure!(
                    redis.evalsha::<u8, _, _, _>(unlock, key, owner).await? == 1,
                    "lost a lock"
                );
                Ok(())
            })
        }
        Work::Limit => {
            let count: String = redis.script_load(include_str!("count.lua")).await?;
            operation((redis, count), |(redis, count), n| async move {
                let count: u32 = redis.evalsha(count, format!("limit:{}", n % KEYS), ()).await?;
                ensure!(count <= 10_000, "over the limit");
                Ok(())
            })
        }
        Work::Queue => {
            let () = redis.xgroup_create("jobs", "workers", "0", true).await?;
            let done = Arc::new(Semaphore::new(0));
            let (connection, worker_done) = (connect(url).await?, done.clone());
            tokio::spawn(async move {
                eprintln!("the worker failed: {:?}", consume(connection, &worker_done).await);
                worker_done.close();
            });
            operation((redis, done), |(redis, done), n| async move {
                let () = redis.xadd("jobs", false, None, "*", ("job", n.to_string())).await?;
                done.acquire().await?.forget();
                Ok(())
            })
        }
    })
}

async fn connect(url: &str) -> Result<Client> {
    Ok(fred_pool(url, 1, None).await?.next().clone())
}

fn random_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}

async fn create(redis: &Client, key: &str, value: &str) -> Result<()> {
    let (expiry, if_new) = (Some(Expiration::EX(TTL)), Some(SetOptions::NX));
    let reply: Option<String> = redis.set(key, value, expiry, if_new, false).await?;
    ensure!(reply.is_some(), "{key} exists");
    Ok(())
}

async fn login(redis: &Client, user: usize) -> Result<String> {
    let (id, index) = (random_id(), format!("user:{user}"));
    let pipeline = redis.pipeline();
    let () = pipeline.set(&id, &index, Some(Expiration::EX(TTL)), None, false).await?;
    let () = pipeline.sadd(&index, &id).await?;
    let () = pipeline.expire(&index, TTL, None).await?;
    let () = pipeline.all().await?;
    Ok(id)
}

/// Takes 16 jobs at a time, as cloakroom's worker does by default.
async fn consume(redis: Client, done: &Semaphore) -> Result<()> {
    loop {
        let streams = redis
            .xreadgroup_map::<String, String, String, usize, _, _, _, _>(
                "workers",
                "one",
                Some(16),
                Some(0),
                false,
                "jobs",
                ">",
            )
            .await?;
        let ids: Vec<_> = streams.into_values().flatten().map(|(id, _)| id).collect();
        done.add_permits(ids.len());
        let pipeline = redis.pipeline();
        let () = pipeline.xack("jobs", "workers", ids.clone()).await?;
        let () = pipeline.xdel("jobs", ids).await?;
        let () = pipeline.all().await?;
    }
}
