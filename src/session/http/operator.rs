//! What only the `cloakroom` command needs.

use super::Sessions;
use crate::Result;

impl Sessions {
    /// How many of the user's sessions are corrupt or encrypted with an unknown secret.
    /// [`list`](Self::list) leaves those out, and a revocation ends them without counting them.
    pub async fn unreadable(&self, user: &str) -> Result<usize> {
        self.0.repository.unreadable(user).await
    }
}
