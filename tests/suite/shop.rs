//! The shop example, against a Redis of its own and in memory.

#[path = "../../examples/shop/main.rs"]
#[expect(dead_code, reason = "its `main` only prints what is checked here")]
mod example;

use self::example::Town;
use crate::support::{Server, eventually};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_protection_spares_the_database() {
    let server = Server::start();
    let town = Town::open(Some(&server.url())).await.unwrap();

    let [plain, protected] = town.flood().await.unwrap();
    assert!(plain == 1000 && protected < 30, "flood: {plain}, {protected}");
    let [plain, protected] = town.stampede().await.unwrap();
    assert!(plain > 100 && (1..10).contains(&protected), "stampede: {plain}, {protected}");
    let [plain, protected] = town.mass_expiry().await.unwrap();
    assert!(plain == 1000 && (1..10).contains(&protected), "expiry: {plain}, {protected}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_stock_is_sold_once_and_each_order_gets_a_receipt() {
    let server = Server::start();
    let (answers, receipts) = Town::open(Some(&server.url())).await.unwrap().sale().await.unwrap();

    let answers = Vec::from_iter(answers.into_iter().map(|(status, n)| (status.as_u16(), n)));
    assert_eq!(answers, [(200, 10), (410, 13), (429, 5)]);
    assert_eq!(receipts, Vec::from_iter(1001..=1010));
}

#[tokio::test]
async fn a_customer_who_hangs_up_still_gets_the_order_and_its_receipt() {
    // Hanging up as the first, second and third statement is sent.
    for statements in 1..=3 {
        let town = Town::open(None).await.unwrap();
        let [a, b] = &town.shops;
        assert!(b.order(1001).await.unwrap().is_none());
        let before = town.database.queries();
        let sent = async {
            while town.database.queries() < before + statements {
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            biased;
            () = sent => {}
            _ = a.buy(7, "tea") => panic!("the purchase ended before the customer hung up"),
        }
        eventually("the order shows", async || b.order(1001).await.unwrap().is_some()).await;
        assert_eq!(town.send_receipts(1).await, [1001]);
    }
}
