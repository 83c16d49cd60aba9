//! `list` and `revoke`.

use cloakroom::{DeviceId, ErrorKind, SessionView, Sessions, SessionsBuilder, Store};
use serde_json::{Value, json};
use time::OffsetDateTime;

use crate::{
    Fallible,
    args::{Revoke, Table},
    environment,
    output::{Report, note},
};

const CHECK_PLACE: &str =
    "check the user's id, --namespace and --table; `cloakroom keys` shows the last two";
const CHECK_SECRET: &str = "if the app encrypts them, set CLOAKROOM_SECRET to its secret";

pub async fn list(store: &Store, table: &Table, user: &str) -> Fallible<Report> {
    let sessions = open(builder(store, table), Some(user)).await?;
    if let count @ 1.. = sessions.unreadable(user).await? {
        Err(format!("{count} of the user's sessions cannot be read; {CHECK_SECRET}"))?;
    }
    let mut lines = vec![format!("{:16}  {:20}  {:20}  LABEL", "DEVICE", "SIGNED IN", "LAST SEEN")];
    let mut rows = Vec::new();
    for device in sessions.list(user).await? {
        let (created, seen) = (utc(device.created), utc(device.last_seen));
        rows.push(json!({
            "device": device.id,
            "created": created,
            "last_seen": seen,
            "label": device.label,
            "details": device.details::<Value>()?,
        }));
        lines.push(format!(
            "{}  {created}  {seen}  {}",
            device.id,
            device.label.unwrap_or_default()
        ));
    }
    if rows.is_empty() {
        note(&format!("the user has no session here; {CHECK_PLACE}"));
    }
    Ok(Report { json: rows.into(), lines })
}

pub async fn revoke(store: &Store, args: Revoke) -> Fallible<Report> {
    let builder = builder(store, &args.table);
    let builder = if args.events { builder.record_events() } else { builder };
    let sessions = open(builder, args.user.as_deref()).await?;
    let revoked = match &args.user {
        Some(user) => revoke_user(&sessions, user, args.device).await?,
        None => revoke_many(store, &sessions, &args).await?,
    };
    if revoked == 0 && !args.missing_ok {
        let found = match (&args.user, args.device) {
            (Some(_), Some(_)) => "the user has no session on that device",
            (Some(_), None) => {
                "the user has no session here, and none will be imported from now on"
            }
            (None, _) => "no session here matches",
        };
        Err(format!("{found}; {CHECK_PLACE}"))?;
    }
    let lines = vec![format!("Sessions revoked: {revoked}")];
    Ok(Report { json: json!({ "revoked": revoked }), lines })
}

async fn revoke_user(sessions: &Sessions, user: &str, device: Option<DeviceId>) -> Fallible<usize> {
    let before = sessions.unreadable(user).await?;
    let readable = match device {
        Some(device) => sessions.revoke(user, device).await?.into(),
        None => sessions.revoke_all(user).await?,
    };
    // Sessions end even under the wrong secret, but the library does not count those.
    let unreadable = before.saturating_sub(sessions.unreadable(user).await?);
    if unreadable > 0 {
        note(&format!(
            "{unreadable} sessions could not be read with this secret; they have ended, but an \
             event for each follows only when it would have expired"
        ));
    }
    Ok(readable + unreadable)
}

async fn revoke_many(store: &Store, sessions: &Sessions, args: &Revoke) -> Fallible<usize> {
    let matches = |session: &SessionView<'_>| match &args.prefix {
        Some(prefix) => session.user().is_some_and(|user| user.starts_with(prefix)),
        None => args.everyone,
    };
    let revoked = sessions.revoke_where(matches).await?;
    let imported = match args.table.name.as_deref() {
        None | Some("" | "default") => "session:imported".into(),
        Some(table) => format!("session:{table}.imported"),
    };
    let tables = store.usage(|_| ()).await.map_err(|error| {
        format!("{revoked} sessions were revoked, but the check for an import failed: {error}")
    })?;
    if tables.iter().any(|row| row.table == imported) {
        Err(format!(
            "{revoked} sessions were revoked, but the app has imported sessions lately, and those \
             still in its old store were not reached; delete them there, or revoke each user by id"
        ))?;
    }
    Ok(revoked)
}

fn builder(store: &Store, table: &Table) -> SessionsBuilder {
    let builder = Sessions::builder(store.clone());
    match table.name.as_deref() {
        None | Some("") => builder,
        Some(name) => builder.table(name),
    }
}

/// Builds with the reading of the secret that opens the sessions of `user`, or of everyone. Events
/// are encrypted with it, so it is not enough to accept every reading.
async fn open(builder: SessionsBuilder, user: Option<&str>) -> Fallible<Sessions> {
    let encrypting = |secret| builder.clone().encrypt(secret).accept_unprotected().build();
    let candidates = environment::with_each_secret(encrypting)?;
    for sessions in &candidates {
        let opens_all = match user {
            Some(user) => sessions.unreadable(user).await? == 0,
            None => match sessions.revoke_where(|_| false).await {
                Err(error) if error.kind() == ErrorKind::Config => false,
                scanned => scanned.map(|_| true)?,
            },
        };
        if opens_all {
            return Ok(sessions.clone());
        }
    }
    Ok(candidates.into_iter().next().map_or_else(|| builder.build(), Ok)?)
}

fn utc(time: OffsetDateTime) -> String {
    let (hour, minute, second) = time.to_hms();
    format!("{}T{hour:02}:{minute:02}:{second:02}Z", time.date())
}
