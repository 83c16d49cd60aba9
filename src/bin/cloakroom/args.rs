//! The command line.

use clap::{ArgGroup, Parser, Subcommand, builder::NonEmptyStringValueParser};
use cloakroom::DeviceId;

const SETTINGS: &str = "\
Environment (add _FILE to a name to read the value from a file):
  CLOAKROOM_URL           the Redis URL, as the app has it
  CLOAKROOM_SECRET        the app's secret, for `unlock` and for encrypted sessions
  CLOAKROOM_OTHER_SECRET  the second secret, during a rotation";

/// Looks after an app's sessions, codes and keys in Redis.
#[derive(Parser)]
#[command(version, after_help = SETTINGS)]
pub struct Args {
    /// The namespace of the app's store
    #[arg(long, global = true, env = "CLOAKROOM_NAMESPACE")]
    pub namespace: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub action: Action,
}

#[derive(Subcommand)]
pub enum Action {
    /// List a user's sessions
    List {
        /// The id that the app signs the user in with
        user: String,
        #[command(flatten)]
        table: Table,
    },
    /// End one user's sessions, or those of many
    Revoke(Revoke),
    /// Lift a recipient's lock-out and cooldown
    Unlock {
        /// The purpose of the codes, such as "login"
        purpose: String,
        /// An email address, or a phone number with its country code
        recipient: String,
    },
    /// Report keys and memory by type:table
    Keys,
}

#[derive(clap::Args)]
pub struct Table {
    /// The table of the app's sessions, if it names one
    #[arg(long = "table", value_name = "TABLE", env = "CLOAKROOM_TABLE")]
    pub name: Option<String>,
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("whom").required(true).args(["user", "prefix", "everyone"])))]
pub struct Revoke {
    /// The id that the app signs the user in with
    pub user: Option<String>,
    /// End only the user's session on this device
    #[arg(long, conflicts_with_all = ["prefix", "everyone"])]
    pub device: Option<DeviceId>,
    /// End the sessions of all users whose id starts with this
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub prefix: Option<String>,
    /// End every session, anonymous ones too
    #[arg(long)]
    pub everyone: bool,
    /// Succeed even if there is no such session
    #[arg(long)]
    pub missing_ok: bool,
    /// Record an event at once, also for a session that does not say that it is watched
    #[arg(long, hide = true)]
    pub events: bool,
    #[command(flatten)]
    pub table: Table,
}
