//! A Redis that does not tell scripts the time.

use std::time::Duration;

use cloakroom::Store;

use super::{DAY, admitted, limiter};
use crate::support::{Server, eventually};

#[tokio::test]
async fn tokens_run_out_and_come_back_where_scripts_are_denied_time() {
    let server = Server::start();
    let store = Store::builder().timeout(Duration::from_secs(30)).connect(server.url());
    let store = store.await.unwrap();
    server.run::<()>("ACL SETUSER default -time");

    // A second limiter has counted nothing itself, so its refusals come from Redis.
    assert_eq!(admitted(&[limiter(store.clone(), 3, DAY)], "ada", 5).await, 3);
    assert_eq!(admitted(&[limiter(store.clone(), 3, DAY)], "ada", 5).await, 0);
    let quick = [limiter(store, 1, Duration::from_millis(300))];
    for _ in 0..3 {
        eventually("there is a token", async || admitted(&quick, "bob", 1).await == 1).await;
    }
    assert!(format!("{:?}", server.run::<redis::Value>("ACL LOG")).contains("lua"));
}
