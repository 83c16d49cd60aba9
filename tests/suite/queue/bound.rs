//! The bound that session events put on their queues. It is private, so the scripts are called here.

use redis::cmd;

use crate::support::Server;

const PRELUDE: &str = include_str!("../../../src/queue/redis/prelude.lua");
const PUSH: &str = include_str!("../../../src/queue/redis/push.lua");
const DELAY: &str = include_str!("../../../src/queue/redis/delay.lua");

/// Runs a script on the key `q`, and gives how many jobs it dropped.
fn dropped(server: &Server, script: &str, args: &[&str]) -> u64 {
    let mut eval = cmd("EVAL");
    eval.arg(format!("{PRELUDE}{script}")).arg(1).arg("q").arg(args).arg(0).arg(u64::MAX);
    eval.query(&mut server.connection().unwrap()).unwrap()
}

#[test]
fn a_push_drops_the_oldest_waiting_jobs_and_no_running_one() {
    let server = Server::start();
    let push = |job, bound| dropped(&server, PUSH, &[job, bound]);
    assert_eq!(["a", "b", "c"].map(|job| push(job, "2")), [0, 0, 1]);
    server.run::<()>("XGROUP CREATE q workers 0");
    server.run::<()>("XREADGROUP GROUP workers w COUNT 1 STREAMS q >");
    assert_eq!(["d", "e"].map(|job| push(job, "2")), [0, 1]);
    let left: Vec<(String, (String, String))> = server.run("XRANGE q - +");
    assert_eq!(Vec::from_iter(left.iter().map(|(_, (_, job))| job)), ["b", "d", "e"]);

    server.run_all::<()>((0..150).map(|_| "XADD q * job old".to_owned()));
    assert_eq!(["f", "g", "h"].map(|job| push(job, "2")), [100, 52, 1]);
}

#[test]
fn a_delayed_push_drops_the_longest_overdue_jobs_and_none_that_is_not_due() {
    let server = Server::start();
    server.run::<()>("ZADD q 1 a 2 b 3 c 4 d");
    let delay = |job| dropped(&server, DELAY, &["3600000", job, "2"]);
    assert_eq!(["e", "f", "g"].map(delay), [2, 0, 0]);
    assert_eq!(server.run::<Vec<String>>("ZRANGE q 0 -1"), ["c", "d", "e", "f", "g"]);
}
