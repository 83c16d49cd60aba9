//! Calls of one script that wait together share a command, and each keeps its own outcome.

use std::time::Duration;

use cloakroom::{
    ErrorKind, Store,
    limit::{LimitError, RateLimiter},
    queue::Queue,
};
use futures_util::future::join_all;

use super::helpers::*;
use crate::support::{Backend, Server};

on_every_redis!(each_check_gets_its_own_answer, a_push_that_fails_takes_no_other_with_it,);

fn queue(store: &Store, name: &str) -> Queue<usize> {
    Queue::builder(store.clone(), name).build().unwrap()
}

async fn each_check_gets_its_own_answer(backend: &Backend) {
    let limiter = RateLimiter::builder(backend.store().await, "api").quota(10, HOUR);
    let limiter = limiter.build().unwrap();
    // Key n is asked for 3n times, in turns.
    let keys: Vec<_> = (0..15).flat_map(|turn| turn / 3 + 1..=5).collect();
    let checks = join_all(keys.iter().map(|key| limiter.check(key))).await;

    let mut admitted = [0; 5];
    for (key, check) in keys.iter().zip(checks) {
        assert!(!matches!(check, Err(LimitError::Store(_))));
        admitted[key - 1] += usize::from(check.is_ok());
    }
    assert_eq!(admitted, [3, 6, 9, 10, 10]);
}

async fn a_push_that_fails_takes_no_other_with_it(backend: &Backend) {
    let store = backend.store().await;
    let queues = [queue(&store, "good"), queue(&store, "bad")];
    queues[1].push(&0).await.unwrap();
    backend.query::<()>(&redis::Cmd::set(&backend.keys("queue:bad:ready*")[0], "no stream"));

    let queues = &queues;
    let pushes = join_all((0..40).map(async |n| queues[n % 2].push(&n).await)).await;
    for (n, push) in pushes.into_iter().enumerate() {
        let is_wrong_type = push.err().map(|error| error.to_string().contains("WRONGTYPE"));
        assert_eq!(is_wrong_type, (n % 2 == 1).then_some(true));
    }
    assert_eq!(queues[0].counts().await.unwrap().waiting, 20);
}

#[tokio::test]
async fn pushes_share_commands_also_after_redis_has_forgotten_the_script() {
    let server = Server::start();
    let queue = queue(&patient().connect(server.url()).await.unwrap(), "mail");
    let push_all = async || {
        let delay = |n| Duration::from_secs(n as u64 % 2 * 60);
        let pushes = join_all((0..200).map(async |n| queue.push_after(&n, delay(n)).await)).await;
        assert!(pushes.iter().all(Result::is_ok));
    };
    push_all().await;
    server.run::<()>("SCRIPT FLUSH");
    push_all().await;
    push_all().await;

    server.run::<()>("CONFIG RESETSTAT");
    push_all().await;
    assert!(stat(&server, "cmdstat_evalsha:calls=") <= 20);
    assert_eq!(stat(&server, "cmdstat_eval:calls="), 0);
    let counts = queue.counts().await.unwrap();
    assert_eq!((counts.waiting, counts.delayed), (400, 400));
}

#[tokio::test]
async fn a_full_redis_refuses_each_of_the_pushes_that_share_a_command() {
    let server = Server::start();
    let queue = queue(&patient().connect(server.url()).await.unwrap(), "mail");
    server.run::<()>("CONFIG SET maxmemory 1");
    for push in join_all((0..40).map(async |n| queue.push(&n).await)).await {
        let error = push.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(error.to_string().contains("out of memory"), "{error}");
    }
    assert_eq!(queue.counts().await.unwrap().waiting, 0);
}
