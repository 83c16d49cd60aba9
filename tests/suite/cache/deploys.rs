//! Builds of an app whose types differ, and rows from an earlier release of this crate.

use std::{collections::HashMap, convert::Infallible};

use cloakroom::{Store, cache::Cache};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::support::*;
use crate::support::Server;

#[derive(Serialize, Deserialize, Default, Debug, PartialEq)]
struct Old {
    name: String,
}

#[derive(Serialize, Deserialize, Default, Debug, PartialEq)]
struct New {
    name: String,
    banned_at: Option<u32>,
}

#[derive(Serialize, Deserialize, Default, Debug, PartialEq)]
struct Sparse {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    banned_at: Option<u32>,
}

/// Reads key 1 as a `T` while the database holds `row`, and tells whether it was a hit.
async fn is_hit<T: Serialize + DeserializeOwned>(store: &Store, row: T) -> bool {
    let (cache, mut is_hit) = (Cache::<T>::builder(store.clone(), "users").build().unwrap(), true);
    let load = || {
        is_hit = false;
        async { Ok::<_, Infallible>(Some(row)) }
    };
    cache.get_or_load(1, load).await.unwrap();
    is_hit
}

#[tokio::test]
async fn a_row_with_fewer_or_more_fields_is_a_miss() {
    let store = Store::memory();
    assert!(!is_hit(&store, Old::default()).await);
    assert!(!is_hit(&store, New::default()).await && is_hit(&store, New::default()).await);
    assert!(!is_hit(&store, Old::default()).await);
    assert!(!is_hit(&store, Sparse::default()).await && is_hit(&store, Sparse::default()).await);
}

#[tokio::test]
async fn a_new_field_deep_inside_is_a_miss_too() {
    #[derive(Serialize, Deserialize, Default)]

    struct Page<T> {
        #[serde(flatten)]
        rows: HashMap<String, Vec<T>>,
    }
    fn page<T: Default>() -> Page<T> {
        Page { rows: (0..9).map(|key| (key.to_string(), vec![T::default()])).collect() }
    }
    let store = Store::memory();
    assert!(!is_hit(&store, page::<Old>()).await && is_hit(&store, page::<Old>()).await);
    assert!(!is_hit(&store, page::<New>()).await);
}

#[tokio::test]
async fn a_row_of_release_0_1_is_a_hit_only_for_the_same_fields() {
    let server = Server::start();
    let store = connect(&server).await;
    // That release stored the same bytes, but for the hash of the fields at the end.
    let store_old_row = async || {
        server.run::<()>("DEL cache:users:1");
        is_hit(&store, Old::default()).await;
        let cut = "redis.call('SET',KEYS[1],redis.call('GETRANGE',KEYS[1],0,-9))";
        server.run::<()>(&format!("EVAL {cut} 1 cache:users:1"));
        assert!(server.run::<Vec<u8>>("GET cache:users:1").ends_with(br#"{"name":""}"#));
    };
    store_old_row().await;
    assert!(is_hit(&store, Old::default()).await);
    assert!(!is_hit(&store, New::default()).await);
    store_old_row().await;
    assert!(!is_hit(&store, Sparse::default()).await);
}
