//! The bound that session events put on their queues. It is private, so the scripts are called here.

use redis::cmd;

use crate::support::Server;

const PRELUDE: &str = include_str!("../../../src/queue/redis/prelude.lua");
const PUSH: &str = include_str!("../../../src/queue/redis/push.lua");
const DELAY: &str = include_str!("../../../src/queue/redis/delay.lua");

const SETTLE: &str = include_str!("../../../src/queue/redis/settle.lua");

/// Runs a script on these keys, and gives how many jobs it dropped.
fn dropped(server: &Server, script: &str, keys: &[&str], args: &[&str]) -> u64 {
    let mut eval = cmd("EVAL");
    eval.arg(format!("{PRELUDE}{script}")).arg(keys.len()).arg(keys).arg(args).arg(0).arg(u64::MAX);
    eval.query(&mut server.connection().unwrap()).unwrap()
}

#[test]
fn a_push_drops_the_oldest_waiting_jobs_and_no_running_one() {
    let server = Server::start();
    let push = |job, bound| dropped(&server, PUSH, &["q"], &[job, bound]);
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
    let delay = |job| dropped(&server, DELAY, &["q", "bell"], &["3600000", job, "2"]);
    assert_eq!(["e", "f", "g"].map(delay), [2, 0, 0]);
    assert_eq!(server.run::<Vec<String>>("ZRANGE q 0 -1"), ["c", "d", "e", "f", "g"]);
}

#[test]
fn a_failure_drops_the_retry_that_is_due_last_and_no_pushed_job() {
    let server = Server::start();
    server.run::<()>("XGROUP CREATE q workers 0 MKSTREAM");
    server.run::<()>("ZADD delayed 1 due 99999999999999 pushed");
    server.run::<()>("ZADD retries 1 due");
    let fail = |(job, hours): (&str, u64)| {
        let id: String = server.run(&format!("XADD q * job {job}"));
        server.run::<()>("XREADGROUP GROUP workers w STREAMS q >");
        let args = ["w", &id, job, "delay", job, &(hours * 3_600_000).to_string(), "2"];
        dropped(&server, SETTLE, &["q", "delayed", "bell", "retries"], &args)
    };
    assert_eq!([("a", 2), ("b", 3), ("c", 1), ("d", 4)].map(fail), [0, 0, 1, 1]);
    assert_eq!(server.run::<Vec<String>>("ZRANGE delayed 0 -1"), ["due", "c", "a", "pushed"]);
    assert_eq!(server.run::<Vec<String>>("ZRANGE retries 0 -1"), ["c", "a"]);
    assert!(server.run::<i64>("PTTL retries") > 0);
    assert_eq!(server.run::<u64>("XLEN q"), 0);
}
