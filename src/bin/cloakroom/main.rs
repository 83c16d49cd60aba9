//! The operator's command. See `docs/cli.md`.

mod args;
mod codes;
mod environment;
mod keys;
mod output;
mod sessions;

use std::{process::ExitCode, time::Duration};

use clap::Parser;
use cloakroom::Store;

use self::args::{Action, Args};

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run(Args::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(&error.to_string());
            ExitCode::FAILURE
        }
    }
}

async fn run(args: Args) -> Fallible<()> {
    let mut builder = Store::builder().timeout(Duration::from_secs(10));
    if let Some(namespace) = args.namespace.filter(|namespace| !namespace.is_empty()) {
        builder = builder.namespace(namespace);
    }
    let store = builder.connect(environment::url()?).await?;
    let report = match args.action {
        Action::List { user, table } => sessions::list(&store, &table, &user).await?,
        Action::Revoke(revoke) => sessions::revoke(&store, revoke).await?,
        Action::Unlock { purpose, recipient } => {
            codes::unlock(&store, &purpose, &recipient).await?
        }
        Action::Keys => keys::report(&store).await?,
    };
    Ok(output::print(&if args.json { vec![report.json.to_string()] } else { report.lines })?)
}
