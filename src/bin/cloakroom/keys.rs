//! `keys`.

use std::time::{Duration, Instant};

use cloakroom::Store;
use serde_json::json;

use crate::{
    Fallible,
    output::{Report, note},
};

pub async fn report(store: &Store) -> Fallible<Report> {
    let mut told = Instant::now();
    let progress = |keys| {
        if told.elapsed() >= Duration::from_secs(2) {
            note(&format!("{keys} keys so far"));
            told = Instant::now();
        }
    };
    let rows = store.usage(progress).await?;
    let mut lines = vec![format!("{:>12}  {:>14}  TABLE", "KEYS", "BYTES")];
    lines
        .extend(rows.iter().map(|row| format!("{:12}  {:14}  {}", row.keys, row.bytes, row.table)));
    Ok(Report { json: json!(rows), lines })
}
