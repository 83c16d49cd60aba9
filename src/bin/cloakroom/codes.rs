//! `unlock`.

use cloakroom::{
    Store,
    code::{Codes, Recipient},
};
use serde_json::json;

use crate::{Fallible, environment, output::Report};

pub async fn unlock(store: &Store, purpose: &str, recipient: &str) -> Fallible<Report> {
    let recipient = Recipient::parse(recipient)?;
    let candidates = environment::with_each_secret(|secret| {
        Codes::builder(store.clone(), purpose, secret).build()
    })?;
    if candidates.is_empty() {
        Err("set CLOAKROOM_SECRET or CLOAKROOM_SECRET_FILE to the secret of the codes")?;
    }
    let (address, mut is_found) = (recipient.as_str(), false);
    for codes in candidates {
        if codes.knows(&recipient).await? {
            codes.unlock(&recipient).await?;
            is_found = true;
        }
    }
    if !is_found {
        Err(format!(
            "nothing is stored for {address}, so nothing was unlocked; check the address, the \
             secret, and the namespace and purpose, which `cloakroom keys` shows"
        ))?;
    }
    Ok(Report { json: json!({ "unlocked": address }), lines: vec![format!("Unlocked {address}")] })
}
