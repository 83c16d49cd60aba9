//! Servers that restart, freeze, fill up, fail over and hand their slots on.

use std::{collections::HashSet, time::Duration};

use cloakroom::{ErrorKind, Store, queue::Queue};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::helpers::*;
use crate::support::{Cluster, Harm, Proxy, Sentinel, Server, eventually};

/// The tag is part of the stored format.
const TAG: &str = "{793a27dc}";

fn name(condition: &str) -> String {
    format!("queue:mail:{condition}{TAG}")
}

async fn fail_over(sentinel: &Sentinel) {
    let starts = async || sentinel.sentinels[0].try_run::<()>("SENTINEL FAILOVER main").is_ok();
    eventually("the failover starts", starts).await;
}

async fn push_when_possible(queue: &Queue<u32>, job: u32) {
    eventually("the job is pushed", async || queue.push(&job).await.is_ok()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn delays_and_retries_work_where_scripts_are_denied_time() {
    let server = Server::start();
    let queue = builder(connect(server.url()).await).build().unwrap();
    server.run::<()>("ACL SETUSER default -time");
    for (job, delay) in [(1, Duration::ZERO), (2, 100 * MS), (3, HOUR)] {
        queue.push_after(&job, delay).await.unwrap();
    }
    let watched = Seen::default();
    let seen = watched.clone();
    let _worker = start(&queue, move |job| {
        seen.note(&job);
        std::future::ready(if job.attempt == 1 { Err("down") } else { Ok(()) })
    });
    counts_become(&queue, [0, 0, 1, 0]).await;
    let mut seen = watched.all();
    seen.sort();
    assert_eq!(seen, [(1, 1), (1, 2), (2, 1), (2, 2)]);
    assert!(format!("{:?}", server.run::<redis::Value>("ACL LOG")).contains("lua"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_worker_goes_on_after_redis_lost_everything() {
    let mut server = Server::start();
    let queue = builder(connect(server.url()).await).build().unwrap();
    let (seen, gate) = (Seen::default(), gate());
    let _worker = start(&queue, seen.gated(&gate));
    queue.push(&1).await.unwrap();
    seen.reaches(1).await;

    server.kill();
    gate.add_permits(10);
    let kind = queue.push(&2).await.unwrap_err().kind();
    assert!(matches!(kind, ErrorKind::Unavailable | ErrorKind::Unconfirmed));
    server.restart();
    push_when_possible(&queue, 3).await;
    queue.push_after(&4, MS).await.unwrap();
    drained(&queue).await;
    let mut seen = seen.all();
    seen.sort();
    assert_eq!(seen, [(1, 1), (3, 1), (4, 1)]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn unfinished_jobs_run_again_after_the_group_is_lost() {
    let server = Server::start();
    let queue = builder(connect(server.url()).await).concurrency(1).build().unwrap();
    let (seen, gate) = (Seen::default(), gate());
    let _worker = start(&queue, seen.gated(&gate));
    queue.push(&1).await.unwrap();
    queue.push(&2).await.unwrap();
    seen.reaches(1).await;
    server.run::<()>(&format!("XGROUP DESTROY {} workers", name("ready")));
    gate.add_permits(10);
    drained(&queue).await;
    assert_eq!(seen.all(), [(1, 1), (1, 1), (2, 1)]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn finishing_a_job_spares_another_that_got_the_same_entry_id() {
    let server = Server::start();
    let queue = builder(connect(server.url()).await).concurrency(1).build().unwrap();
    queue.push(&1).await.unwrap();
    let (seen, gate) = (Seen::default(), gate());
    let swap_the_job = async {
        seen.reaches(1).await;
        let ready = name("ready");
        let pending: Vec<(String, String, u64, u64)> =
            server.run(&format!("XPENDING {ready} workers - + 1"));
        let (id, consumer, ..) = &pending[0];
        let mut swap = redis::pipe();
        swap.atomic().del(&ready).cmd("XADD").arg(&[&ready, id, "job", "another"]);
        swap.cmd("XGROUP").arg(&["CREATE", &ready, "workers", "0"]);
        swap.cmd("XREADGROUP").arg(&["GROUP", "workers", consumer, "STREAMS", &ready, ">"]);
        swap.exec(&mut server.connection().unwrap()).unwrap();
        gate.add_permits(1);
    };
    queue.work(seen.gated(&gate), swap_the_job).await;
    assert_eq!(queue.counts().await.unwrap().running, 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_lease_that_only_looks_overdue_is_not_taken() {
    let server = Server::start();
    let store = connect(server.url()).await;
    let queue = builder(store).lease(4000 * MS).build().unwrap();
    queue.push(&7).await.unwrap();
    // The owner stands for one that renews just after the rival's first look, as after an outage.
    let ready = name("ready");
    server.run::<()>(&format!("XGROUP CREATE {ready} workers 0"));
    server.run::<()>(&format!("XREADGROUP GROUP workers 60000-owner STREAMS {ready} >"));
    let holders = || {
        let command = format!("XPENDING {ready} workers - + 1");
        server.run::<Vec<(String, String, u64, u64)>>(&command)
    };
    let renew = format!("XCLAIM {ready} workers 60000-owner 0 {} JUSTID", holders()[0].0);
    server.run::<()>(&format!("{renew} IDLE 600000"));
    server.run::<()>("CONFIG RESETSTAT");

    let seen = Seen::default();
    let _rival = start(&queue, seen.handler());
    eventually("the rival looks", async || server.says("INFO commandstats", "xpending")).await;
    server.run::<()>(&renew);
    eventually("the rival tries", async || server.says("INFO commandstats", "xrange")).await;
    assert_eq!(holders()[0].1, "60000-owner");
    assert_eq!(seen.all(), []);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_job_that_ends_during_an_outage_is_not_run_again() {
    let server = Server::start();
    let store = Store::builder().timeout(500 * MS).connect(server.url()).await.unwrap();
    let queue = builder(store).lease(HOUR).build().unwrap();
    let (seen, gate) = (Seen::default(), gate());
    builder(connect(server.url()).await).build().unwrap().push(&7).await.unwrap();
    let _worker = start(&queue, seen.gated(&gate));
    seen.reaches(1).await;

    server.freeze();
    // The first failure closes the connection, so that the outcome cannot wait in its socket.
    queue.counts().await.unwrap_err();
    gate.add_permits(1);
    queue.counts().await.unwrap_err();
    queue.counts().await.unwrap_err();
    server.thaw();
    drained(&queue).await;
    assert_eq!(seen.all(), [(7, 1)]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_push_that_arrives_after_its_caller_gave_up_adds_nothing() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let store = Store::builder().timeout(1000 * MS).connect(proxy.url()).await.unwrap();
    let queue = builder(store).build().unwrap();
    push_when_possible(&queue, 1).await;
    let length = || server.run::<u64>(&format!("XLEN {}", name("ready")));
    let before = length();

    proxy.harm_next(Harm::LateCall(1500 * MS));
    queue.push(&2).await.unwrap_err();
    eventually("the call arrives", async || server.says("INFO errorstats", "LATE")).await;
    assert_eq!(length(), before);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_full_redis_refuses_new_jobs_and_still_drains() {
    let server = Server::start();
    let queue = builder(connect(server.url()).await).max_attempts(2).build().unwrap();
    queue.push(&0).await.unwrap();
    queue.push_after(&1, MS).await.unwrap();
    server.run::<()>("CONFIG SET maxmemory 1");
    for delay in [Duration::ZERO, HOUR] {
        let error = queue.push_after(&2, delay).await.unwrap_err();
        assert!(error.to_string().contains("OOM"), "{error}");
    }
    let _worker = start(&queue, async |job| if job.data == 0 { Err("down") } else { Ok(()) });
    counts_become(&queue, [0, 0, 0, 1]).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_waiting_worker_follows_a_sentinel_failover() {
    let sentinel = Sentinel::start(600_000);
    let queue = builder(connect(sentinel.url()).await).build().unwrap();
    let (seen, gate) = (Seen::default(), gate());
    let _worker = start(&queue, seen.gated(&gate));
    queue.push(&1).await.unwrap();
    seen.reaches(1).await;
    a_worker_blocks_on(&sentinel.master).await;

    fail_over(&sentinel).await;
    a_worker_blocks_on(&sentinel.replica).await;
    push_when_possible(&queue, 2).await;
    gate.add_permits(2);
    drained(&queue).await;
    assert_eq!(seen.all(), [(1, 1), (2, 1)]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_accepted_job_is_lost_in_a_failover() {
    let sentinel = Sentinel::start(600_000);
    let queue = builder(Store::connect(sentinel.url()).await.unwrap()).build().unwrap();
    let accepted = Mutex::new(Vec::new());
    let push = async {
        for n in 0.. {
            if queue.push_after(&n, n % 2 * MS).await.is_ok() {
                accepted.lock().push(n);
            }
            sleep(MS).await;
        }
    };
    let fail_over = async {
        eventually("jobs are accepted", async || accepted.lock().len() > 10).await;
        fail_over(&sentinel).await;
        let has_moved = async || sentinel.replica.says("CLIENT LIST", "cmd=eval");
        eventually("jobs go to the new master", has_moved).await;
    };
    tokio::select! {
        () = push => {}
        () = fail_over => {}
    }

    let seen = Seen::default();
    queue.work(seen.handler(), drained(&queue)).await;
    let ran: HashSet<_> = seen.all().into_iter().map(|(n, _)| n).collect();
    assert_eq!(accepted.lock().iter().filter(|n| !ran.contains(n)).count(), 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn jobs_run_at_every_step_of_a_slot_migration() {
    let cluster = Cluster::start(600_000);
    let queue = builder(connect(cluster.url()).await).build().unwrap();
    let slot: usize = cluster.masters[0].run(&format!("CLUSTER KEYSLOT {TAG}"));
    let owner = (0..3).find(|index| slot < (index + 1) * 16_384 / 3).unwrap();
    let (from, to) = (&cluster.masters[owner], &cluster.masters[(owner + 1) % 3]);
    let [from_id, to_id] = [from, to].map(|node| node.run::<String>("CLUSTER MYID"));
    let migrate = |condition| {
        let command = format!("MIGRATE 127.0.0.1 {} {} 0 10000", to.port, name(condition));
        assert_eq!(from.run::<String>(&command), "OK");
    };
    let seen = Seen::default();
    let _worker = start(&queue, seen.handler());
    a_worker_blocks_on(from).await;
    eventually("all keys exist", async || from.run::<u32>("DBSIZE") == 4).await;

    to.run::<()>(&format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}"));
    from.run::<()>(&format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}"));
    queue.push_after(&1, MS).await.unwrap();
    drained(&queue).await;

    // With the keys on two nodes, pushes and ready jobs go on, and a delayed job has to wait.
    migrate("ready");
    queue.push_after(&3, MS).await.unwrap();
    queue.push(&2).await.unwrap();
    seen.reaches(2).await;

    ["delayed", "dead", "bell"].into_iter().for_each(migrate);
    drained(&queue).await;
    a_worker_blocks_on(to).await;

    for node in [to, from, &cluster.masters[(owner + 2) % 3]] {
        node.run::<()>(&format!("CLUSTER SETSLOT {slot} NODE {to_id}"));
    }
    queue.push_after(&4, MS).await.unwrap();
    drained(&queue).await;
    assert_eq!(seen.all(), [(1, 1), (2, 1), (3, 1), (4, 1)]);
    assert_eq!(from.run::<u32>("DBSIZE"), 0);
}
