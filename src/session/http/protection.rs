//! Signing and encryption, as the builder collects them.

use std::{fmt, sync::Arc};

use super::id_codec::{IdCodec, Signer};
use crate::{Result, session::record::RecordCipher};

/// How far an app has come in turning signing or encryption on. Neighbours can run side by side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[allow(dead_code, reason = "only signing and encryption have a use for it")]
pub(crate) enum Rollout {
    /// It reads both forms, and writes the unprotected one.
    Reading,
    /// It reads both forms, and writes the protected one.
    Writing,
    #[default]
    Done,
}

/// A secret that is too short is an error here, until `build` can report it.
#[derive(Clone, Default)]
pub(super) struct Protection {
    pub(super) signers: Option<Result<Vec<Arc<dyn Signer>>>>,
    pub(super) cipher: Option<Result<RecordCipher>>,
    pub(super) signing: Rollout,
    pub(super) encryption: Rollout,
}

impl Protection {
    pub(super) fn build(self) -> Result<(IdCodec, RecordCipher)> {
        let signers = self.signers.transpose()?.unwrap_or_default();
        let mut cipher = self.cipher.transpose()?.unwrap_or_default();
        cipher.rollout = self.encryption;
        Ok((IdCodec::new(signers, self.signing), cipher))
    }
}

impl fmt::Debug for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Protection")
            .field("signing", &self.signers.as_ref().map(|_| self.signing))
            .field("encryption", &self.cipher.as_ref().map(|_| self.encryption))
            .finish()
    }
}
