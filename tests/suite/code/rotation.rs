//! Instances at different stages of a secret's rotation, side by side.

use cloakroom::code::{Codes, Recipient};

use super::fixtures::*;
use crate::support::Backend;

on_every_store!(
    a_code_from_any_stage_works_once_at_any_other,
    racing_stages_share_one_use_and_one_budget,
    no_stage_refills_a_budget,
    trust_moves_to_the_new_secret,
    a_code_spent_under_one_secret_is_not_sent_again,
);

/// The rings `[old]`, `[old, new]`, `[new, old]` and `[new]`.
async fn stages(backend: &Backend) -> [Codes; 4] {
    [
        instance(backend, secret(1)).await,
        instance(backend, secret(1).also_accept(secret(2))).await,
        instance(backend, secret(2).also_accept(secret(1))).await,
        instance(backend, secret(2)).await,
    ]
}

fn anyone() -> Recipient {
    Recipient::parse(&format!("{}@example.com", rand::random::<u64>())).unwrap()
}

async fn a_code_from_any_stage_works_once_at_any_other(backend: &Backend) {
    for running in stages(backend).await.windows(3) {
        for (issuer, verifier) in (0..9).map(|pair| (&running[pair / 3], &running[pair % 3])) {
            let to = anyone();
            let code = issuer.issue(&to).await.unwrap();
            let resent = running[1].issue(&to).await.unwrap();
            assert_eq!(resent.as_str(), code.as_str());
            verifier.verify(&to, code.as_str()).await.unwrap();
            for codes in running {
                refused!(codes.verify(&to, code.as_str()).await, Expired);
            }
        }
    }
}

async fn racing_stages_share_one_use_and_one_budget(backend: &Backend) {
    let stages = stages(backend).await;
    for running in [&stages[..3], &stages[1..3], &stages[1..]] {
        for issuer in running {
            let to = anyone();
            let code = issuer.issue(&to).await.unwrap();
            assert_eq!(race_guess(running, &to, code.as_str()).await, (1, 0));

            let code = issuer.issue(&to).await.unwrap();
            let (_, judged) = race_guess(running, &to, &wrong(&code)).await;
            assert!((1..=5).contains(&judged), "{judged}");
            refused!(running[1].verify(&to, code.as_str()).await, TooManyGuesses { .. });
        }
    }
}

async fn no_stage_refills_a_budget(backend: &Backend) {
    let stages = stages(backend).await;
    for codes in &stages[..3] {
        let code = codes.issue(&ada()).await.unwrap();
        refused!(codes.verify(&ada(), &wrong(&code)).await, Wrong { .. });
    }
    let code = stages[3].issue(&ada()).await.unwrap();
    assert_eq!(exhaust(&stages[3], &code).await, 2);

    let to = anyone();
    let mut sent = 0;
    for codes in stages[..3].iter().cycle().take(30) {
        sent += usize::from(codes.issue(&to).await.is_ok());
    }
    assert_eq!(sent, 10);
}

async fn trust_moves_to_the_new_secret(backend: &Backend) {
    let [old, both, _, new] = stages(backend).await;
    sign_in(&old.with_context("hers"), &ada()).await;
    exhaust(&both, &both.issue(&ada()).await.unwrap()).await;
    refused!(new.issue(&ada()).await, TooManyGuesses { .. });
    sign_in(&new.with_context("hers"), &ada()).await;
}

async fn a_code_spent_under_one_secret_is_not_sent_again(backend: &Backend) {
    let [old, both, _, new] = stages(backend).await;
    for spender in [old, new] {
        let to = anyone();
        let spent = both.issue(&to).await.unwrap();
        spender.verify(&to, spent.as_str()).await.unwrap();
        let next = both.issue(&to).await.unwrap();
        refused!(both.verify(&to, spent.as_str()).await, Expired);
        both.verify(&to, next.as_str()).await.unwrap();
    }
}
