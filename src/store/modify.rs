//! Atomic read-modify-write on a cell.

use tokio::time::Instant;

use super::{
    Cell, Durability, Snapshot, Store, Written,
    observe::count,
    write_queue::{self, Attempt},
};
use crate::{Error, Key, Result, clock::Timestamp};

/// What a rule wants done with its cell.
pub(crate) enum Change {
    Keep,
    Put(Cell),
    Delete,
}

#[derive(Clone)]
pub(super) enum Verdict {
    Committed(Snapshot),
    /// Nothing was written. Apply the rule again, to this state.
    Again(Snapshot),
}

impl Store {
    /// Reads `key`, applies `rule` to its cell and the time, and commits the change atomically.
    ///
    /// `rule` runs again after a conflict, so it must have no other effect. What it returns,
    /// refusals included, is handed out only when the state that it saw is known to have been
    /// current. A caller that is dropped has its change committed whole or not at all.
    pub(crate) async fn modify<T, E: From<Error>>(
        &self,
        key: &Key,
        durability: Durability,
        deadline: Instant,
        rule: impl FnMut(Option<&Cell>, Timestamp) -> Result<(Change, T), E>,
    ) -> Result<T, E> {
        let known = self.read(key, deadline).await?;
        Ok(self.apply_rule(key, &known, Age::Fresh, durability, deadline, rule).await?.0)
    }

    /// Like [`modify`](Self::modify), but starts from an earlier read, which saves a round trip
    /// if it still holds. Also gives the state after the commit.
    pub(crate) fn modify_from<T, E: From<Error>>(
        &self,
        key: &Key,
        known: &Snapshot,
        durability: Durability,
        deadline: Instant,
        rule: impl FnMut(Option<&Cell>, Timestamp) -> Result<(Change, T), E>,
    ) -> impl Future<Output = Result<(T, Snapshot), E>> {
        self.apply_rule(key, known, Age::Earlier, durability, deadline, rule)
    }

    /// A caller who is alone at the key writes directly. Others join its
    /// [write queue](super::write_queue).
    async fn apply_rule<T, E: From<Error>>(
        &self,
        key: &Key,
        known: &Snapshot,
        age: Age,
        durability: Durability,
        deadline: Instant,
        mut rule: impl FnMut(Option<&Cell>, Timestamp) -> Result<(Change, T), E>,
    ) -> Result<(T, Snapshot), E> {
        // A refusal changes nothing, and like any output waits until its state proves current.
        let mut rule = move |cell: Option<&Cell>, now| match rule(cell, now) {
            Ok((change, output)) => (change, Ok(output)),
            Err(refusal) => (Change::Keep, Err(refusal)),
        };
        let presence = self.0.write_queues.arrive(key);
        let (known, attempt) = if presence.is_alone() {
            let (change, output) = rule(known.cell(), self.now());
            let write = match change {
                Change::Keep if age == Age::Fresh => return Ok((output?, known.clone())),
                Change::Keep => None,
                Change::Put(cell) => Some((Some(cell), durability)),
                Change::Delete => Some((None, durability)),
            };
            match self.commit(key, known, write, deadline).await? {
                Verdict::Committed(after) => return Ok((output?, after)),
                Verdict::Again(current) => (current, Attempt::Again),
            }
        } else {
            (known.clone(), Attempt::First)
        };
        let (output, after) =
            Box::pin(write_queue::join(self, key, known, attempt, deadline, durability, rule))
                .await?;
        Ok((output?, after))
    }

    /// Writes if `key` is still as `stored`. With nothing to write, it only checks that.
    pub(super) async fn commit(
        &self,
        key: &Key,
        stored: &Snapshot,
        write: Option<(Option<Cell>, Durability)>,
        deadline: Instant,
    ) -> Result<Verdict> {
        let Some((cell, durability)) = write else {
            let changed = Box::pin(self.read_if_changed(key, stored, deadline)).await?;
            return Ok(changed.map_or_else(|| Verdict::Committed(stored.clone()), Verdict::Again));
        };
        Ok(match self.write(key, stored, cell, durability, deadline).await? {
            Written::Done(after) => Verdict::Committed(after),
            Written::Conflict(current) => {
                count!("cloakroom_conflicts_total");
                Verdict::Again(current)
            }
        })
    }
}

/// When the state that a rule starts from was read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Age {
    /// During this call.
    Fresh,
    Earlier,
}
