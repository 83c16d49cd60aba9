//! Session settings that come from a file or the environment.

use std::time::Duration;

use serde::Deserialize;

use crate::{CookieSettings, Transport, WhenFull};

/// The settings of [`SessionsBuilder`](crate::SessionsBuilder) in a form that serde can read.
///
/// Each field is optional and has the name of its setter. Durations are text such as `30m` or
/// `7 days`. An unknown field is an error, so a typo cannot leave a default in place.
///
/// ```
/// use cloakroom::{SessionSettings, Sessions, Store};
///
/// let settings: SessionSettings = serde_json::from_str(
///     r#"{ "idle_timeout": "2h", "when_full": "refuse_newest", "cookie": { "same_site": "strict" } }"#,
/// )?;
/// Sessions::builder(Store::memory()).settings(settings).build()?;
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SessionSettings {
    pub(super) table: Option<String>,
    #[serde(with = "humantime_serde")]
    pub(super) idle_timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub(super) absolute_timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub(super) remember_for: Option<Duration>,
    pub(super) max_size: Option<usize>,
    pub(super) max_per_user: Option<usize>,
    pub(super) when_full: Option<WhenFull>,
    pub(super) cookie: Option<CookieSettings>,
    pub(super) persistent_cookie: Option<bool>,
    pub(super) transport: Option<Transport>,
    pub(super) sign_in_url: Option<String>,
}

impl SessionSettings {
    /// These settings, with those of `other` in place of any that are not set.
    pub(super) fn or(self, other: Self) -> Self {
        Self {
            table: self.table.or(other.table),
            idle_timeout: self.idle_timeout.or(other.idle_timeout),
            absolute_timeout: self.absolute_timeout.or(other.absolute_timeout),
            remember_for: self.remember_for.or(other.remember_for),
            max_size: self.max_size.or(other.max_size),
            max_per_user: self.max_per_user.or(other.max_per_user),
            when_full: self.when_full.or(other.when_full),
            cookie: self.cookie.or(other.cookie),
            persistent_cookie: self.persistent_cookie.or(other.persistent_cookie),
            transport: self.transport.or(other.transport),
            sign_in_url: self.sign_in_url.or(other.sign_in_url),
        }
    }
}
