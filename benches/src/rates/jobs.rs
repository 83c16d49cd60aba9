//! The kinds of work, and what both sides need for them.

use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::{Router, body::Body, http::Request};
use futures_util::{FutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower_service::Service;

use crate::{data::SMALL, server::Topology};

/// How many rows the cache holds, and how many keys the limiter sees.
pub const KEYS: usize = 3000;
pub const DEVICES: usize = 1000;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Login,
    CrowdedLogin,
    List,
    Code,
    CacheHit,
    CacheMiss,
    Lock,
    Limit,
    Queue,
    Push,
    /// With events on.
    RecordedLogin,
    /// A crowded login of a 20 KB session, and its first use, which evicts the oldest.
    HeavyLogin,
    Call(Call),
}

/// A call that has no counterpart in plain commands. A number is a size in bytes, or in sessions.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Call {
    Table(usize),
    Open(usize),
    InsertFor(usize),
    UpdateAll(usize),
    RevokeAll(usize),
    RevokeWhere(usize),
    Reauthenticate,
    Link,
    CancelCode,
    ClearCache,
    RunLocked,
}

impl Work {
    /// Who signs in at the nth login.
    pub fn user(self, n: usize) -> usize {
        if matches!(self, Self::Login | Self::RecordedLogin) { n } else { 0 }
    }

    /// Which row the nth read of the cache asks for.
    pub fn row(self, n: usize) -> usize {
        if self == Self::CacheHit { n % KEYS } else { n }
    }
}

#[derive(Clone, Copy)]
pub struct Job {
    pub name: &'static str,
    pub title: &'static str,
    pub work: Work,
    pub callers: usize,
    pub topology: Topology,
    /// How many operations run before the clock starts.
    pub warm_up: usize,
}

const fn job(name: &'static str, title: &'static str, work: Work) -> Job {
    Job { name, title, work, callers: 64, topology: Topology::Standalone, warm_up: KEYS }
}

const fn replicated(name: &'static str, title: &'static str, work: Work, callers: usize) -> Job {
    Job { callers, topology: Topology::Replicated, warm_up: callers, ..job(name, title, work) }
}

const fn call(name: &'static str, title: &'static str, call: Call, callers: usize) -> Job {
    Job { callers, warm_up: callers, ..job(name, title, Work::Call(call)) }
}

#[rustfmt::skip]
pub const JOBS: &[Job] = &[
    job("rate-login", "Login", Work::Login),
    job("rate-code", "Issue and verify a code", Work::Code),
    job("rate-cache-hit", "Cache hit, 300 B", Work::CacheHit),
    job("rate-cache-miss", "Cache miss, 300 B", Work::CacheMiss),
    job("rate-lock", "Lock and release", Work::Lock),
    job("rate-limit", "Rate limit check", Work::Limit),
    job("rate-queue", "Push and run a job", Work::Queue),
    replicated("replica-login", "Login, with a replica", Work::Login, 100),
    replicated("replica-events-100", "Login with events, with a replica", Work::RecordedLogin, 100),
    replicated("replica-events-400", "Login with events, with a replica", Work::RecordedLogin, 400),
    replicated("replica-push", "Push a job, with a replica", Work::Push, 100),
    call("call-table-small", "Table: set, get, update and take, 100 B", Call::Table(100), 64),
    call("call-table-large", "Table: the same, 100 KB", Call::Table(100_000), 8),
    call("call-open-small", "Open a session and read, 100 B", Call::Open(100), 64),
    call("call-open-large", "Open a session and read, 100 KB", Call::Open(100_000), 8),
    call("call-insert-for-small", "Open and `insert_for`, 100 B", Call::InsertFor(100), 64),
    call("call-insert-for-large", "Open and `insert_for`, 100 KB", Call::InsertFor(100_000), 8),
    call("call-reauthenticate", "Login and `reauthenticated`", Call::Reauthenticate, 64),
    call("call-update-all-small", "`update_all`, 3 devices", Call::UpdateAll(3), 1),
    call("call-update-all-large", "`update_all`, 1,000 devices", Call::UpdateAll(1000), 1),
    call("call-revoke-all", "3 logins and `revoke_all`", Call::RevokeAll(3), 2000),
    call("call-revoke-where", "`revoke_where` over 50,000 sessions", Call::RevokeWhere(50_000), 1),
    call("call-link", "Issue and verify a link", Call::Link, 64),
    call("call-cancel", "Issue and cancel a code", Call::CancelCode, 64),
    call("call-clear", "Clear a cache", Call::ClearCache, 1),
    call("call-run-locked", "`Locks::run`", Call::RunLocked, 64),
    Job { callers: 1, warm_up: DEVICES, ..job("grow-login-light", "Login of a user with 1,000 devices", Work::CrowdedLogin) },
    Job { callers: 100, warm_up: DEVICES, ..job("grow-login-heavy", "The same with 20 KB sessions, and its first use", Work::HeavyLogin) },
    Job { callers: 1, warm_up: 1, ..job("grow-list", "List 1,000 devices", Work::List) },
];

/// Does the nth piece of work, and checks its result.
pub type Operation = Arc<dyn Fn(usize) -> BoxFuture<'static, Result<()>> + Send + Sync>;

pub fn operation<S, F>(state: S, run: impl Fn(S, usize) -> F + Send + Sync + 'static) -> Operation
where
    S: Clone + Send + Sync + 'static,
    F: Future<Output = Result<()>> + Send + 'static,
{
    Arc::new(move |n| run(state.clone(), n).boxed())
}

/// Logins through a router that has the route `/{user}`.
pub fn logins(router: Router, work: Work) -> Operation {
    operation(router.with_state(()), move |mut router: Router, n| async move {
        let request = Request::get(format!("/{}", work.user(n))).body(Body::empty())?;
        let response = router.call(request).await?;
        let signed_in = response.status() == 200 && response.headers().contains_key("set-cookie");
        ensure!(signed_in, "a login answered {}", response.status());
        Ok(())
    })
}

pub fn load_row(id: usize) -> Value {
    Value::from_iter(SMALL.attributes(id))
}

pub fn check_row(row: &Value, id: usize) -> Result<()> {
    ensure!(row["count"] == crate::data::first_count(id), "the cache gave another row");
    Ok(())
}
