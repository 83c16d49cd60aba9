//! The ids that a request comes with.

use smallvec::SmallVec;

use crate::session::{Digest, SessionId};

/// In the order in which they are tried.
pub(crate) type Presented = SmallVec<[PresentedId; 1]>;

#[derive(Clone, Copy)]
pub(crate) struct PresentedId {
    pub(crate) id: SessionId,
    pub(crate) digest: Digest,
    pub(crate) origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Current,
    /// Not signed with the current key, so the client should be sent it again.
    #[cfg(feature = "signing")]
    Outdated,
    /// Derived from this tower-sessions id, as little-endian bytes. It is always the last ticket.
    Imported([u8; 16]),
}

impl PresentedId {
    pub(crate) fn new(id: SessionId, origin: Origin) -> Self {
        Self { id, digest: id.digest(), origin }
    }
}
