//! What is stored for one purpose and recipient: the rules, which are pure functions of a record
//! and the time, and the stored form.

mod budgets;
mod entry;
mod format;
mod guess;
mod guesses;
mod rules;
mod sends;
#[cfg(test)]
mod tests;
mod window;

pub(super) use self::{
    entry::{ClaimId, Context, Entry, NO_CONTEXT},
    format::Format,
    guess::{Guess, Judgement, Refusal, Source},
    rules::{Record, Situation},
    sends::SendId,
};
