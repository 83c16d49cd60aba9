//! Ending every session that a client holds.

use tokio::time::Instant;

use super::RequestSession;
use crate::{
    ErrorKind, Result,
    session::{
        compat::import,
        loaded::LoadedSession,
        record::{Contents, Record, Role},
        revocation,
    },
};

/// Ends `own`, and every other session that the request has an id for: a second live cookie of the
/// same name would take over at the next request.
pub(super) async fn end_all(
    request: &RequestSession,
    own: Option<&LoadedSession>,
    deadline: Instant,
) -> Result<()> {
    let (sessions, presented) = (&request.sessions, &request.presented);
    let connection = own.filter(|_| request.is_detached());
    let mut names = Vec::from_iter(own.map(|own| own.cell.name));
    for sent in presented {
        if !names.contains(&sent.id.cell) {
            names.push(sent.id.cell);
        }
    }
    for (place, &name) in names.iter().enumerate() {
        let cell = match own.filter(|own| own.cell.name == name) {
            Some(own) => own.cell.clone(),
            None => {
                for sent in presented.iter().filter(|sent| sent.id.cell == name) {
                    import::adopt(sessions, sent, deadline).await?;
                }
                match sessions.read(name, deadline).await? {
                    (_, Contents::Empty) => continue,
                    (_, Contents::Session(record)) if !sessions.policy.accepts(record.scope) => {
                        continue;
                    }
                    // An id that cannot be verified must not end it.
                    (_, Contents::Unreadable) => continue,
                    (cell, _) => cell,
                }
            }
        };
        let role = |record: &Record, now| {
            let ids =
                own.map(LoadedSession::id).into_iter().chain(presented.iter().map(|sent| &sent.id));
            let roles = ids.filter(|id| id.cell == name).map(|id| record.access.role(id, now));
            let followed = connection
                .filter(|own| own.cell.name == name)
                .map(|own| own.connection_role(record, now));
            roles.chain(followed).find(|role| *role != Role::Replaced).unwrap_or(Role::Replaced)
        };
        match revocation::log_out(sessions, &cell, role, deadline).await {
            Err(error) if place > 0 && error.kind() == ErrorKind::SessionEnded => {}
            outcome => outcome?,
        }
    }
    Ok(())
}
