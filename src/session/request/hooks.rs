//! What the layers that let a request in or turn it away need to know of its session.

use super::state::RequestSession;
use crate::session::Digest;

impl RequestSession {
    /// The ids that the request claims to have. Nothing says that they were ever issued.
    pub(crate) fn claimed(&self) -> impl Iterator<Item = Digest> {
        self.presented.iter().map(|ticket| ticket.digest)
    }
}

#[cfg(feature = "admission")]
impl RequestSession {
    /// The id of the session, if this request has found it live or made it. It reads nothing.
    pub(crate) async fn proven(&self) -> Option<Digest> {
        self.state.lock().await.loaded().map(|loaded| loaded.digest)
    }

    /// The id that saving the request will issue, if it starts or rotates a session.
    pub(crate) async fn upcoming(&self) -> Option<Digest> {
        let is_due = {
            let state = self.state.lock().await;
            let starts = || !state.changes.apply(&Default::default()).is_empty();
            if state.loaded().is_some() { state.cycle } else { starts() }
        };
        if is_due { Some(self.digest().await) } else { None }
    }
}

#[cfg(feature = "limit")]
impl RequestSession {
    /// The key that reading the session begins with.
    pub(crate) fn first_key(&self) -> Option<crate::Key> {
        self.claimed().next().map(|digest| self.repository.key(digest))
    }

    /// The signed-in user. If the read fails, the request goes on as if it had not been tried.
    pub(crate) async fn try_user(&self) -> crate::Result<Option<String>> {
        let mut state = self.state.lock().await;
        let before = state.failure.clone();
        let read = self.prepare(&mut state).await;
        state.failure = before;
        read.map(|()| state.loaded().and_then(|loaded| loaded.record.user.clone()))
    }
}
