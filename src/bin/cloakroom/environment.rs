//! The settings that must stay off the command line, where `ps` would show them.

use std::{env, fs};

use cloakroom::Secret;

use crate::Fallible;

type Reading = fn(&[u8]) -> Vec<u8>;

/// The ways in which an app may have read the same text. The likeliest comes first.
const READINGS: [Reading; 4] = [
    |bytes| without_line_ending(bytes).to_vec(),
    |bytes| bytes.to_vec(),
    |bytes| bytes.trim_ascii().to_vec(),
    // `$(cat file)` drops the newline that an app which reads the file keeps.
    |bytes| [without_line_ending(bytes), b"\n"].concat(),
];

pub fn url() -> Fallible<String> {
    let url = setting("CLOAKROOM_URL")?
        .ok_or("set CLOAKROOM_URL or CLOAKROOM_URL_FILE to the app's Redis URL")?;
    Ok(str::from_utf8(url.trim_ascii()).map_err(|_| "CLOAKROOM_URL is not UTF-8")?.to_owned())
}

/// Gives what `build` makes of each way to read the secrets, and nothing if none is set.
///
/// Only the stored data can tell whether the app keeps a file's final newline, so callers try each.
pub fn with_each_secret<T>(build: impl Fn(Secret) -> cloakroom::Result<T>) -> Fallible<Vec<T>> {
    let given = [setting("CLOAKROOM_SECRET")?, setting("CLOAKROOM_OTHER_SECRET")?];
    let mut rings = Vec::new();
    for read in READINGS {
        let ring: Vec<_> = given.iter().flatten().map(|bytes| read(bytes)).collect();
        if !rings.contains(&ring) {
            rings.push(ring);
        }
    }
    let (mut built, mut refusal) = (Vec::new(), None);
    for ring in rings {
        let secrets = ring.iter().map(Secret::new);
        let Some(secret) = secrets.reduce(|one, other| Ok(one?.also_accept(other?))) else { break };
        match secret.and_then(&build) {
            Ok(value) => built.push(value),
            Err(error) => refusal = refusal.or(Some(error)),
        }
    }
    refusal.filter(|_| built.is_empty()).map_or(Ok(built), |error| Err(error.into()))
}

/// The value of `name`, or the contents of the file that `name_FILE` names.
fn setting(name: &str) -> Fallible<Option<Vec<u8>>> {
    match (env::var_os(name), env::var_os(format!("{name}_FILE"))) {
        (Some(_), Some(_)) => Err(format!("set {name} or {name}_FILE, not both").into()),
        (value, None) => Ok(value.map(|value| value.into_encoded_bytes())),
        (None, Some(path)) => {
            Ok(Some(fs::read(path).map_err(|error| format!("cannot read {name}_FILE: {error}"))?))
        }
    }
}

fn without_line_ending(mut bytes: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r' | b'\n'] = bytes {
        bytes = rest;
    }
    bytes
}
