//! Reading Redis's replies. One of another shape is an error, and never counts as success.

use std::time::Duration;

use bytes::Bytes;

use crate::{
    Error, ErrorKind, Result,
    queue::backend::{Entry, EntryId, LeaseStatus, Overdue},
    store::Reply,
};

pub(super) fn unexpected() -> Error {
    Error::new(ErrorKind::Unconfirmed, "Redis sent the queue a reply of an unexpected shape")
}

pub(super) fn number(reply: &Reply) -> Result<u64> {
    reply.number().ok_or_else(unexpected)
}

pub(super) fn id(reply: &Reply) -> Result<EntryId> {
    reply.text().and_then(EntryId::parse).ok_or_else(unexpected)
}

pub(super) fn list<T>(reply: &Reply, item: impl Fn(&Reply) -> Result<T>) -> Result<Vec<T>> {
    match reply {
        Reply::Array(items) => items.iter().map(item).collect(),
        Reply::Nil => Ok(Vec::new()),
        _ => Err(unexpected()),
    }
}

/// An entry of a stream. A field that it lacks is empty.
pub(super) fn entry(reply: &Reply) -> Result<Entry> {
    let [entry_id, fields] = reply.items() else { return Err(unexpected()) };
    let field = |name| match fields.field(name) {
        Some(Reply::Bytes(bytes)) => bytes.clone(),
        _ => Bytes::new(),
    };
    Ok(Entry { id: id(entry_id)?, job: field("job"), note: field("note") })
}

/// An entry as `XPENDING` lists it.
pub(super) fn overdue(reply: &Reply) -> Result<Overdue> {
    let [entry_id, _, idle, ..] = reply.items() else { return Err(unexpected()) };
    Ok(Overdue { id: id(entry_id)?, idle: Duration::from_millis(number(idle)?) })
}

pub(super) fn lease_status(reply: &Reply) -> Result<LeaseStatus> {
    match reply.text() {
        Some("renewed") => Ok(LeaseStatus::Renewed),
        Some("reassigned") => Ok(LeaseStatus::Reassigned),
        Some("missing") => Ok(LeaseStatus::Missing),
        _ => Err(unexpected()),
    }
}
