//! Telling a user with no sessions from one whose sessions need another secret.

use super::{SessionRepository, record::Stored};
use crate::Result;

impl SessionRepository {
    pub(crate) async fn unreadable(&self, user: &str) -> Result<usize> {
        let keys: Vec<_> =
            self.index(user).await?.standing().map(|entry| self.key(entry.digest)).collect();
        let mut count = 0;
        for key in keys {
            if let Some(cell) = self.store.read(&key, self.store.deadline()).await?.cell {
                count += usize::from(matches!(self.decode(&key, Some(&cell))?, Stored::Absent));
            }
        }
        Ok(count)
    }
}
