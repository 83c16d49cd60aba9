//! Clients that sign in, write, sign out and spend codes, each step on a random instance.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use cloakroom::code::Code;
use futures_util::future::join_all;
use parking_lot::Mutex;
use rand::seq::IndexedRandom;
use tokio::{join, task::JoinSet, time::sleep};

use super::{
    HOLD, SLACK, STRICT, connect, figure,
    instance::{Instance, Member},
    ledger::{self, Entry},
};
use crate::support::eventually;

const INSTANCES: usize = 3;
const CLIENTS: usize = if STRICT { 24 } else { 6 };
const PAUSE: Duration = Duration::from_millis(40);
/// A request that takes this long was held up by the fault. With no fault, this load makes some
/// take 300 ms in a debug build.
const SLOW: Duration = Duration::from_millis(450);

pub struct Load {
    world: Arc<World>,
    clients: JoinSet<()>,
    timeout: Duration,
}

struct World {
    instances: Vec<Instance>,
    entries: Arc<Mutex<Vec<Entry>>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    members: Vec<Member>,
    codes: Vec<Code>,
    /// For each client, the start of its last round, if nothing failed in it.
    clean_rounds: [Option<Instant>; CLIENTS],
    is_over: bool,
}

/// What a fault may cost, besides time.
#[derive(Clone, Copy, PartialEq)]
pub enum MayCost {
    Nothing,
    Errors,
    ErrorsAndRecentWrites,
}

impl Load {
    pub async fn start(url: &str, timeout: Duration) -> Self {
        Self::through([url; INSTANCES], timeout).await
    }

    /// The same, with a URL for each instance.
    pub async fn through(urls: [&str; INSTANCES], timeout: Duration) -> Self {
        let entries = Arc::<Mutex<_>>::default();
        let mut instances = Vec::new();
        // One after the other, so that they do not all ask for the topology at the same moment.
        for url in urls {
            instances.push(Instance::new(connect(url, timeout).await, entries.clone()));
        }
        let world = Arc::new(World { instances, entries, state: Mutex::default() });
        let clients = (0..CLIENTS).map(|index| world.clone().client(index)).collect();
        let load = Self { world, clients, timeout };
        load.recovers(Instant::now()).await;
        sleep(HOLD / 3).await;
        load
    }

    /// Signs many users in. The future then ends a session every 10 ms, however long each takes.
    pub async fn stream_of_logouts(&self) -> impl Future<Output = ()> {
        let logins = (0..if STRICT { 500 } else { 300 }).map(|_| self.world.any().login());
        let members: Vec<_> = join_all(logins).await.into_iter().flatten().collect();
        self.world.state.lock().members.extend(members.iter().cloned());
        let end = move |(member, turn): (Member, u32)| async move {
            sleep(Duration::from_millis(10) * turn).await;
            self.world.end(Some(member)).await
        };
        async move { drop(join_all(members.into_iter().zip(0..).map(end)).await) }
    }

    /// Waits until a request fails for a reason that holds `words`.
    pub async fn fails_with(&self, words: &str) {
        let since = Instant::now();
        let fits = |entry: &Entry| {
            entry.answered > since
                && entry.has_failed()
                && format!("{:?}", entry.told).contains(words)
        };
        let what = format!("a request fails with {words:?}");
        eventually(&what, async || self.world.entries.lock().iter().any(fits)).await;
    }

    /// Waits until every client has had a round without a failure. Gives the time from `since` to
    /// the answer of the last request that failed or was slow.
    pub async fn recovers(&self, since: Instant) -> Duration {
        let is_clean = |round: &Option<Instant>| round.is_some_and(|start| start > since);
        let are_clean = async || self.world.state.lock().clean_rounds.iter().all(is_clean);
        eventually("all clients are served", are_clean).await;
        // A relapse counts too.
        sleep(HOLD).await;
        let entries = self.world.entries.lock();
        let failed = entries.iter().filter(|entry| entry.has_failed() && entry.answered > since);
        if let Some(last) = failed.max_by_key(|entry| entry.answered) {
            figure(format_args!("last failure after {:?}: {:?}", last.answered - since, last.told));
        }
        let troubled = entries.iter().filter(|entry| entry.has_failed() || entry.took() > SLOW);
        troubled.map(|entry| entry.answered - since).max().unwrap_or_default()
    }

    /// Stops the clients, tries every session and code once more, and checks all that was told.
    pub async fn finish(self, may_cost: MayCost) {
        self.world.state.lock().is_over = true;
        self.clients.join_all().await;
        let State { members, codes, .. } = std::mem::take(&mut *self.world.state.lock());
        let (world, read) = (&self.world, async |member| self.world.any().read(member).await);
        for members in members.chunks(16) {
            join_all(members.iter().map(|m| eventually("a last read", async || read(m).await)))
                .await;
        }
        for codes in codes.chunks(16) {
            let verify =
                |code| eventually("a last guess", async move || world.any().verify(code).await);
            join_all(codes.iter().map(verify)).await;
        }

        let entries = world.entries.lock();
        let mut broken = ledger::check(&entries, self.timeout + SLACK);
        let failed: Vec<_> = entries.iter().filter(|entry| entry.has_failed()).collect();
        figure(format_args!(
            "{} requests, {} failed, {} missed a write, slowest {} ms",
            entries.len(),
            failed.len(),
            broken.get(ledger::LOST).map_or(0, Vec::len),
            entries.iter().map(Entry::took).max().unwrap().as_millis(),
        ));
        match may_cost {
            MayCost::Nothing if !failed.is_empty() => {
                drop(broken.insert("a request failed", failed))
            }
            MayCost::ErrorsAndRecentWrites => drop(broken.remove(ledger::LOST)),
            _ => {}
        }
        let describe = |(rule, cases): (&&str, &Vec<&Entry>)| {
            let story = entries.iter().filter(|entry| entry.subject == cases[0].subject);
            let (start, story) = (entries[0].sent, story.take(20));
            let step = |e: &Entry| {
                format!("\n  {:?} +{:?}: {:?}, {:?}", e.sent - start, e.took(), e.ask, e.told)
            };
            format!(
                "{rule}, {} times, as in:{}\n",
                cases.len(),
                story.map(step).collect::<String>()
            )
        };
        assert!(broken.is_empty(), "{}", broken.iter().map(describe).collect::<String>());
    }
}

impl World {
    fn any(&self) -> &Instance {
        self.instances.choose(&mut rand::rng()).unwrap()
    }

    async fn client(self: Arc<Self>, index: usize) {
        // Each round ends the session of the round before, so that sessions live through faults.
        let mut previous = None;
        while !self.state.lock().is_over {
            let start = Instant::now();
            let (ended, (member, used), spent) =
                join!(self.end(previous.take()), self.use_a_session(), self.spend_a_code());
            self.state.lock().clean_rounds[index] = (ended && used && spent).then_some(start);
            previous = member;
            sleep(PAUSE).await;
        }
    }

    async fn use_a_session(&self) -> (Option<Member>, bool) {
        let Some(member) = self.any().login().await else { return (None, false) };
        self.state.lock().members.push(member.clone());
        let updates =
            join_all(self.instances.iter().map(|instance| instance.update(&member))).await;
        let is_clean = self.any().read(&member).await && !updates.contains(&false);
        (Some(member), is_clean)
    }

    /// Ends most sessions while a write is under way, and then asks every instance at once.
    async fn end(&self, member: Option<Member>) -> bool {
        let Some(member) = member else { return true };
        let end = async {
            match rand::random_range(0..4) {
                0 => true,
                1 => self.any().revoke(&member).await,
                _ => self.any().logout(&member).await,
            }
        };
        let (plain, updated, ended) =
            join!(self.any().plain(&member), self.any().update(&member), end);
        let reads = join_all(self.instances.iter().map(|instance| instance.read(&member))).await;
        plain && updated && ended && !reads.contains(&false)
    }

    async fn spend_a_code(&self) -> bool {
        let Some(code) = self.any().issue().await else { return false };
        let guesses = join_all(self.instances.iter().map(|instance| instance.verify(&code))).await;
        self.state.lock().codes.push(code);
        !guesses.contains(&false)
    }
}
