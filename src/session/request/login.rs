//! Signing a request's client in, together with what the request has pending.

use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join;

use super::Writer;
use crate::{
    EndReason, Result,
    session::{
        index::limit,
        loaded::{Status, session_ended},
        login::{Login, LoginCase, LoginKind},
        policy::check_user,
        record::Record,
    },
};

pub(super) async fn sign_in(writer: &Writer<'_>, user: &str, kind: LoginKind) -> Result<()> {
    check_user(user)?;
    let (request, sessions, deadline) = (writer.request, &writer.request.sessions, writer.deadline);
    request.state().check_store()?;
    let mut new = writer.new_id()?;
    let (loaded, index) =
        join(request.load(Some(deadline)), limit::read_index(sessions, user, deadline)).await;
    let index = loaded.and(request.state().note(index))?;

    let prepare = |record: &mut Record, case| {
        // A staged login has already dropped what was meant for another user.
        if case != LoginCase::Switch || request.state().login.is_some() {
            return writer.apply_pending(record);
        }
        // What the request has changed so far was meant for the other user.
        let state = request.state();
        writer.applied.store(state.edits, Relaxed);
        state.settings.apply(record, &sessions.policy);
        Ok(())
    };
    let login = Login { sessions, user, kind, scope: request.scope, prepare: &prepare, deadline };
    let outcome = async {
        let status = request.state().status.clone();
        if let Some(Status::Live(old) | Status::Replaced(old)) = status {
            if let Some(case) = login.run(&mut new, Some(&old), index.clone()).await? {
                return Ok(case);
            }
            let status = sessions.status(old.holder, sessions.read(old.cell.name, deadline).await?);
            let ended = Status::Absent(Some(EndReason::Revoked));
            request.state().set_status(if status.live().is_some() { ended } else { status });
        }
        request.state().may_write()?;
        login.run(&mut new, None, index).await?.ok_or_else(session_ended)
    }
    .await;
    writer.adopt(new, outcome.map(drop)).await?;
    let mut state = request.state();
    state.login = None;
    state.saved(writer.applied.load(Relaxed));
    Ok(())
}
