//! Workers with nothing to do: what they send, and that they still hear of everything.

use std::time::{Duration, Instant};

use cloakroom::{Store, queue::Queue};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{helpers::*, middlebox::Middlebox};
use crate::support::{Backend, Server, eventually};

on_every_store!(
    each_of_many_idle_workers_hears_of_its_jobs,
    an_idle_worker_recovers_a_job_that_another_took
);
on_every_redis!(a_job_that_is_due_first_wakes_the_workers_however_long_its_delay);

/// As many as session events have.
fn eight_workers(store: &Store, seen: &Seen) -> Vec<(Queue<u32>, AbortOnDropHandle<()>)> {
    let queues = (0..8).map(|n| Queue::builder(store.clone(), format!("q{n}")).build().unwrap());
    queues.map(|queue| (queue.clone(), start(&queue, seen.handler()))).collect()
}

async fn they_share_one_read(server: &Server) {
    let is_shared = |client: &str| {
        let size = client.split(' ').find_map(|field| field.strip_prefix("argv-mem="));
        client.contains("flags=b")
            && size.is_some_and(|size| size.parse::<u32>().unwrap() > 16 * 24)
    };
    eventually("one read names all the streams", async || {
        server.run::<String>("CLIENT LIST").lines().any(is_shared)
    })
    .await;
    a_worker_blocks_on(server).await;
}

async fn each_of_many_idle_workers_hears_of_its_jobs(backend: &Backend) {
    let seen = Seen::default();
    let mut workers = eight_workers(&backend.store().await, &seen);
    // Whichever worker reads for the rest, it leaves at some point.
    for n in 0..8 {
        sleep(100 * MS).await;
        let (queue, _worker) = workers.remove(0);
        queue.push_after(&n, n % 2 * MS).await.unwrap();
        drained(&queue).await;
    }
    assert_eq!(seen.all(), Vec::from_iter((0..8).map(|n| (n, 1))));
}

async fn an_idle_worker_recovers_a_job_that_another_took(backend: &Backend) {
    let queue = builder(backend.store().await).lease(400 * MS).build().unwrap();
    let seen = [Seen::default(), Seen::default()];
    let mut workers = Vec::from_iter(seen.iter().map(|seen| start(&queue, seen.gated(&gate()))));
    // Both have found that nothing is running, and have stopped looking.
    sleep(500 * MS).await;
    queue.push(&7).await.unwrap();
    eventually("the job starts", async || seen.iter().any(|seen| !seen.all().is_empty())).await;
    let taker = usize::from(seen[0].all().is_empty());
    drop(workers.remove(taker));
    seen[1 - taker].reaches(1).await;
}

async fn a_job_that_is_due_first_wakes_the_workers_however_long_its_delay(backend: &Backend) {
    let queue = builder(backend.store().await).backoff(HOUR, HOUR).build().unwrap();
    let last_wakeup = || {
        let mut range = redis::cmd("XRANGE");
        range.arg(key(backend, "bell")).arg("-").arg("+");
        backend.query::<Vec<(String, Vec<String>)>>(&range).remove(0).0
    };
    queue.push_after(&1, 2 * HOUR).await.unwrap();
    let first = last_wakeup();
    queue.push_after(&2, 3 * HOUR).await.unwrap();
    assert_eq!(last_wakeup(), first);

    // The worker that puts a job in backoff may be gone when it is due.
    queue.push(&3).await.unwrap();
    queue.work(async |_| Err("down"), counts_become(&queue, [0, 0, 3, 0])).await;
    assert_ne!(last_wakeup(), first);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn idle_workers_share_one_connection_and_close_it_when_they_stop() {
    let server = Server::start();
    let workers = eight_workers(&connect(server.url()).await, &Seen::default());
    they_share_one_read(&server).await;
    drop(workers);
    let is_closed = async || server.says("INFO clients", "blocked_clients:0");
    eventually("the connection is closed", is_closed).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_job_that_the_first_release_delayed_without_a_wakeup_runs() {
    let server = Server::start();
    let queue = builder(connect(server.url()).await).build().unwrap();
    queue.push_after(&1, HOUR).await.unwrap();
    let seen = Seen::default();
    let _worker = start(&queue, seen.handler());
    a_worker_blocks_on(&server).await;
    sleep(300 * MS).await;
    let delayed = server.run::<Vec<String>>("KEYS *delayed*").remove(0);
    let job = server.run::<Vec<Vec<u8>>>(&format!("ZRANGE {delayed} 0 0")).remove(0);
    redis::cmd("ZADD")
        .arg(delayed)
        .arg(1)
        .arg(job)
        .exec(&mut server.connection().unwrap())
        .unwrap();
    seen.reaches(1).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn idle_workers_leave_a_master_that_is_demoted_behind_one_name() {
    let (old, new, seen) = (Server::start(), Server::start(), Seen::default());
    let name = Middlebox::to(&old).await;
    let workers = eight_workers(&connect(name.url.clone()).await, &seen);
    they_share_one_read(&old).await;

    name.point_at(&new);
    old.run::<()>(&format!("REPLICAOF 127.0.0.1 {}", new.port));
    let demoted = Instant::now();
    let queue = Queue::<u32>::builder(connect(new.url()).await, "q5").build().unwrap();
    queue.push(&1).await.unwrap();
    seen.reaches(1).await;
    println!("the job started {:?} after the demotion", demoted.elapsed());
    eventually("no read is left", async || old.says("INFO clients", "blocked_clients:0")).await;
    drop(workers);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn idle_workers_leave_a_silent_master_once_the_store_has_met_the_new_one() {
    let (old, new, seen) = (Server::start(), Server::start(), Seen::default());
    let name = Middlebox::to(&old).await;
    let workers = eight_workers(&Store::connect(&name.url).await.unwrap(), &seen);
    they_share_one_read(&old).await;

    name.point_at(&new);
    old.freeze();
    let frozen = Instant::now();
    eventually("the job is pushed", async || workers[5].0.push(&1).await.is_ok()).await;
    let pushed = frozen.elapsed();
    seen.reaches(1).await;
    println!("pushed after {pushed:?}, the job started after {:?}", frozen.elapsed());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes five minutes, and judges time"]
async fn idle_workers_send_little_and_outlast_a_middlebox() {
    const SECOND: Duration = Duration::from_secs(1);
    let run = async |count: usize| {
        let (server, seen) = (Server::start(), Seen::default());
        let middlebox = Middlebox::to(&server).await;
        let mut workers = eight_workers(&connect(middlebox.url.clone()).await, &seen);
        workers.truncate(count);
        sleep(180 * SECOND).await;
        println!("{count} workers, the first 3 minutes: {:?}", middlebox.take_commands());
        sleep(120 * SECOND).await;
        let mut commands = middlebox.take_commands();
        println!("{count} workers, the next 2 minutes: {commands:?}");
        commands.remove("other");
        assert!(commands.values().sum::<u32>() <= 3);

        let queue = Queue::<u32>::builder(connect(server.url()).await, "q0").build().unwrap();
        let pushed = Instant::now();
        queue.push_after(&1, 6 * SECOND).await.unwrap();
        seen.reaches(1).await;
        println!("{count} workers, a job delayed by 6 s started after {:?}", pushed.elapsed());
        assert!(pushed.elapsed() < 8 * SECOND);
    };
    // This worker's connection lies unused while its only place is taken.
    let busy = async {
        let (server, seen, gate) = (Server::start(), Seen::default(), gate());
        let middlebox = Middlebox::to(&server).await;
        let queue = builder(connect(middlebox.url.clone()).await).concurrency(1).build().unwrap();
        let _worker = start(&queue, seen.gated(&gate));
        let queue = builder(connect(server.url()).await).build().unwrap();
        sleep(SECOND).await;
        queue.push(&1).await.unwrap();
        sleep(50 * SECOND).await;
        gate.add_permits(2);
        sleep(SECOND).await;
        let pushed = Instant::now();
        queue.push(&2).await.unwrap();
        seen.reaches(2).await;
        println!("after a long job, the next started after {:?}", pushed.elapsed());
        assert!(pushed.elapsed() < 2 * SECOND);
    };
    tokio::join!(run(1), run(8), busy);
}
