//! Instances that add and rebuild side by side.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use cloakroom::bloom::LoadError;
use futures_util::{FutureExt, stream};

use super::*;
use crate::support::eventually;

on_every_store!(
    everything_passes_until_warming_ends,
    an_item_just_added_on_another_instance_is_present,
    a_rebuild_drops_what_is_gone_and_keeps_what_is_added_meanwhile,
    overlapping_rebuilds_both_count,
    a_rebuild_that_fails_or_is_cancelled_leaves_the_old_filter,
    instances_that_differ_in_size_share_one_filter,
);

async fn everything_passes_until_warming_ends(backend: &Backend) {
    let (a, b) = (instance(backend).await, instance(backend).await);
    a.add(1).await.unwrap();
    assert!(b.may_contain(UNKNOWN).await);
    a.rebuild(|| async {
        assert!(b.may_contain(UNKNOWN).await && !b.is_warm().await.unwrap());
        Ok::<_, Infallible>(0..500)
    })
    .await
    .unwrap();
    assert_eq!((present(&b, 0..500).await, present(&b, 500..1000).await), (500, 0));
}

async fn an_item_just_added_on_another_instance_is_present(backend: &Backend) {
    let (a, b) = (instance(backend).await, instance(backend).await);
    warm(&b, 0..0).await;
    for id in 0..50 {
        assert!(!b.may_contain(id).await);
        a.add(id).await.unwrap();
        assert!(b.may_contain(id).await);
    }
    a.add_all(50..1200).await.unwrap();
    assert_eq!(present(&b, 0..1200).await, 1200);
}

async fn a_rebuild_drops_what_is_gone_and_keeps_what_is_added_meanwhile(backend: &Backend) {
    let (a, b) = (instance(backend).await, instance(backend).await);
    warm(&a, 0..100).await;
    a.rebuild(|| async {
        b.add_all(200..300).await.unwrap();
        assert!(b.may_contain(0).await && !b.may_contain(UNKNOWN).await);
        Ok::<_, Infallible>(100..200)
    })
    .await
    .unwrap();
    let late = instance(backend).await;
    assert_eq!((present(&late, 0..100).await, present(&late, 100..300).await), (0, 200));
    eventually("the old copy is replaced", async || !b.may_contain(0).await).await;
}

async fn overlapping_rebuilds_both_count(backend: &Backend) {
    let (a, b) = (instance(backend).await, instance(backend).await);
    a.rebuild(|| async {
        warm(&b, 0..100).await;
        Ok::<_, Infallible>(100..200)
    })
    .await
    .unwrap();
    assert_eq!(present(&instance(backend).await, 0..200).await, 200);

    a.rebuild(|| async {
        warm(&b, 0..200).await;
        warm(&b, 0..300).await;
        Ok::<_, Infallible>(0..200)
    })
    .await
    .unwrap();
    assert_eq!(present(&instance(backend).await, 0..300).await, 300);
}

async fn a_rebuild_that_fails_or_is_cancelled_leaves_the_old_filter(backend: &Backend) {
    let filter = instance(backend).await;
    warm(&filter, 0..100).await;
    let failed = filter.rebuild_from_stream(|| stream::iter([Ok(1), Err("down")])).await;
    assert!(matches!(failed, Err(LoadError::Loader("down"))));
    let (began, has_begun) = tokio::sync::oneshot::channel();
    let hang = || {
        began.send(()).unwrap();
        stream::pending::<Result<u32, ()>>()
    };
    tokio::select! {
        _ = filter.rebuild_from_stream(hang) => unreachable!(),
        _ = has_begun => {}
    }
    assert_eq!(present(&instance(backend).await, 0..200).await, 100);

    filter.rebuild_from_stream(|| stream::iter((0..150).map(Ok::<_, ()>))).await.unwrap();
    assert_eq!(present(&instance(backend).await, 0..200).await, 150);
}

async fn instances_that_differ_in_size_share_one_filter(backend: &Backend) {
    let (small, large) = (sized(backend.store().await, 500), instance(backend).await);
    warm(&small, 0..100).await;
    large
        .rebuild(|| async {
            small.add_all(100..200).await.unwrap();
            Ok::<_, Infallible>(0..100)
        })
        .await
        .unwrap();
    small.add_all(200..300).await.unwrap();
    assert_eq!(present(&large, 0..400).await, 300);
}

#[tokio::test(start_paused = true)]
async fn one_instance_keeps_the_filter_warm_and_without_it_the_filter_ages_out() {
    let (store, scans) = (Store::memory(), Arc::new(AtomicU32::new(0)));
    let build = || {
        BloomFilter::builder(store.clone(), "orders")
            .capacity(100)
            .max_age(Duration::from_secs(100))
            .build()
            .unwrap()
    };
    let tasks = [(); 3].map(|()| {
        let scans = scans.clone();
        tokio::spawn(build().keep_warm(move || {
            scans.fetch_add(1, SeqCst);
            tokio::time::sleep(Duration::from_secs(2)).map(|()| Ok::<_, Infallible>(0..10))
        }))
    });
    tokio::time::sleep(Duration::from_secs(130)).await;
    assert_eq!(scans.load(SeqCst), 3);
    assert!(!build().may_contain(UNKNOWN).await);
    tasks.iter().for_each(|task| task.abort());
    tokio::time::sleep(Duration::from_secs(100)).await;
    assert!(build().may_contain(UNKNOWN).await);
}

#[test]
fn bad_settings_name_the_fix() {
    let builder = || BloomFilter::builder(Store::memory(), "orders");
    for (builder, fix) in [
        (builder().capacity(0), "capacity"),
        (builder().capacity(u64::MAX), "lower capacity"),
        (builder().error_rate(1.0), "1% is 0.01"),
        (builder().error_rate(f64::NAN), "error_rate"),
        (builder().max_age(Duration::ZERO), "max_age"),
    ] {
        assert!(builder.build().unwrap_err().to_string().contains(fix), "{fix}");
    }
}
