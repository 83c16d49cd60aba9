//! An instance without traffic.

use std::time::Duration;

use cloakroom::Store;
use tokio::time::sleep;

use super::instance::{Instance, forged};
use crate::support::{Server, eventually};

#[tokio::test(start_paused = true)]
async fn an_instance_that_rested_refuses_no_one_who_came_meanwhile() {
    let store = Store::memory();
    let rested = Instance::with(store.clone(), |builder| builder.busy_at(0));
    eventually("it has merged", async || !rested.admits(&forged()).await).await;
    sleep(Duration::from_secs(60)).await;
    let visitor = Instance::new(store).visitor().await;
    assert!(rested.admits(&visitor).await);
}

#[tokio::test]
async fn merging_rests_without_traffic_and_resumes_with_it() {
    let server = Server::start();
    let store = Store::builder().timeout(Duration::from_secs(30)).connect(server.url());
    let instance = Instance::new(store.await.unwrap());
    let visitor = instance.visitor().await;
    let is_stored = async || !server.run::<Vec<String>>("KEYS admission:*").is_empty();
    eventually("the filter is stored", is_stored).await;

    // A merge would write the filter again, and fifty of them are due in a second.
    eventually("the merging rests", async || {
        for key in server.run::<Vec<String>>("KEYS admission:*") {
            server.run::<()>(&format!("DEL {key}"));
        }
        sleep(Duration::from_secs(1)).await;
        !is_stored().await
    })
    .await;
    assert!(instance.admits(&visitor).await);
    eventually("the filter is stored again", is_stored).await;
}
