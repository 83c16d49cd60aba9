//! The id that a client holds. It names the session's cell, and carries a secret that opens it.
//!
//! ```text
//! first id: secret (16)                      the cell's name is the secret's digest
//! later id: secret (16) | masked name (16)   the mask is the other half of the secret's hash
//! ```
//!
//! So a session keeps one cell however often its id changes, no part of a cookie survives a
//! rotation, and Redis holds only digests, which open nothing.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use sha2::{Digest as _, Sha256};
use smallvec::SmallVec;

use crate::{Key, key::Prefix};

const LEN: usize = 16;

/// It has no `Debug` or `Display`, so it cannot be logged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct SessionId {
    secret: [u8; LEN],
    /// What the cell holds in place of the secret.
    pub(super) digest: Digest,
    pub(super) cell: Digest,
}

impl SessionId {
    /// The first id of a new session, from a CSPRNG that the operating system seeds.
    pub(super) fn random() -> Self {
        Self::first(rand::random())
    }

    pub(super) fn first(secret: [u8; LEN]) -> Self {
        let digest = Digest::of(&secret);
        Self { secret, digest, cell: digest }
    }

    /// This secret, as a later id of the session in `cell`.
    pub(super) fn for_cell(self, cell: Digest) -> Self {
        Self { cell, ..self }
    }

    fn later(secret: [u8; LEN], masked: [u8; LEN]) -> Self {
        let (digest, cell) = hash_and_mask(&secret, masked);
        Self { secret, digest, cell: Digest(cell) }
    }
}

/// Masking twice gives the name back.
fn hash_and_mask(secret: &[u8], name: [u8; LEN]) -> (Digest, [u8; LEN]) {
    let hash = Sha256::digest(secret);
    (
        Digest(std::array::from_fn(|at| hash[at])),
        std::array::from_fn(|at| name[at] ^ hash[LEN + at]),
    )
}

/// What a cookie or header carries: an id, and one more secret if a rotation's outcome is unknown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Token {
    pub(super) id: SessionId,
    /// The id that `id` was meant to replace. Exactly one of the two works.
    pub(super) or_else: Option<SessionId>,
}

impl Token {
    pub(super) const MAX_LEN: usize = 3 * LEN;

    pub(super) fn to_bytes(self) -> SmallVec<[u8; Self::MAX_LEN]> {
        let SessionId { secret, digest, cell } = self.id;
        let mut bytes = SmallVec::from_slice(&secret);
        if digest != cell || self.or_else.is_some() {
            bytes.extend(hash_and_mask(&secret, cell.0).1);
        }
        bytes.extend(self.or_else.into_iter().flat_map(|old| old.secret));
        bytes
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (id, old) = match bytes.as_chunks() {
            ([secret], []) => (SessionId::first(*secret), None),
            ([secret, masked], []) => (SessionId::later(*secret, *masked), None),
            ([secret, masked, old], []) => (SessionId::later(*secret, *masked), Some(*old)),
            _ => return None,
        };
        Some(Self { id, or_else: old.map(|old| SessionId::first(old).for_cell(id.cell)) })
    }
}

/// The first half of a SHA-256 hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Digest(pub(crate) [u8; LEN]);

impl Digest {
    pub(super) fn of(bytes: &[u8]) -> Self {
        hash_and_mask(bytes, [0; LEN]).0
    }

    pub(super) fn key(&self, prefix: &Prefix) -> Key {
        prefix.base64_key(&self.0)
    }

    /// The digest that [`key`](Self::key) was made from.
    pub(super) fn in_key(key: &Key) -> Option<Self> {
        let (_, text) = key.as_str().rsplit_once(':')?;
        Self::from_text(text)
    }

    pub(super) fn from_text(text: &str) -> Option<Self> {
        URL_SAFE_NO_PAD.decode(text).ok()?.try_into().ok().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const FIRST: [u8; 16] = *b"0123456789abcdef";

    #[test]
    fn the_key_of_a_first_id_is_pinned() {
        let key = SessionId::first(FIRST).cell.key(&Prefix::new(None, "session", "data"));
        assert_eq!(key.as_str(), "session:data:n59REfeyengfHx3d5evC3Q");
        assert_eq!(Digest::in_key(&key), Some(Digest::of(&FIRST)));
    }

    /// The mask was computed with Python's `hashlib`.
    #[test]
    fn a_later_id_is_pinned() {
        let old = SessionId::first(FIRST);
        let id = SessionId::first(*b"fedcba9876543210").for_cell(old.cell);
        let text = |or_else| URL_SAFE_NO_PAD.encode(Token { id, or_else }.to_bytes());
        assert_eq!(text(None), "ZmVkY2JhOTg3NjU0MzIxMCDh5xBbg9ZYusMg73eSap4");
        assert_eq!(
            text(Some(old)),
            "ZmVkY2JhOTg3NjU0MzIxMCDh5xBbg9ZYusMg73eSap4wMTIzNDU2Nzg5YWJjZGVm"
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_bytes_are_refused_or_come_back(bytes in proptest::collection::vec(any::<u8>(), 0..70)) {
            let token = Token::from_bytes(&bytes);
            prop_assert_eq!(token.is_some(), matches!(bytes.len(), 16 | 32 | 48));
            prop_assert!(token.is_none_or(|token| token.to_bytes()[..] == bytes));
        }

        #[test]
        fn two_ids_of_one_cell_share_no_part(secrets: [[u8; 16]; 3]) {
            let [first, second, third] = secrets.map(SessionId::first);
            let ids = [first, second.for_cell(first.cell), third.for_cell(first.cell)];
            let bytes = ids.map(|id| Token { id, or_else: None }.to_bytes()).map(|bytes| bytes.to_vec());
            let all = [&bytes.concat(), &first.cell.0[..]].concat();
            let parts: std::collections::HashSet<_> = all.chunks(8).collect();
            prop_assert_eq!(parts.len(), all.len() / 8);
            prop_assert_eq!(Token::from_bytes(&bytes[2]).unwrap().id.cell, first.cell);
        }
    }
}
