//! The defences against SMS pumping and mail bombing, which spread over many recipients.
//!
//! Each mailbox and each block of numbers has a record of its own, so no key is shared by all.

use sha2::{Digest, Sha256};
use tokio::time::Instant;

#[cfg(feature = "phone")]
use super::recipient::NumberFilter;
use super::{
    Channel, CodeError, Recipient,
    record::{Context, Record, SendId, Situation},
    records::{Copies, Records},
};
use crate::{Result, store::Durability};

pub(super) struct Destinations {
    pub(super) mailboxes: Records,
    pub(super) blocks: Records,
    #[cfg(feature = "phone")]
    pub(super) numbers: NumberFilter,
}

/// The unverified sends to one recipient's mailbox or block.
pub(super) struct Group {
    pub(super) copies: Copies,
    /// Marks that recipient's sends among the others.
    member: Context,
    deadline: Instant,
}

impl Destinations {
    /// Reads the recipient's group, if it has one.
    pub(super) async fn group_of(
        &self,
        recipient: &Recipient,
        deadline: Instant,
    ) -> Result<Option<Group>> {
        let Some(name) = recipient.group() else { return Ok(None) };
        let records = match recipient.channel() {
            Channel::Email => &self.mailboxes,
            Channel::Phone => &self.blocks,
        };
        let digest = Sha256::digest(recipient.as_str());
        let member = std::array::from_fn(|index| digest[index]);
        Ok(Some(Group { copies: records.load(&name, deadline).await?, member, deadline }))
    }
}

impl Group {
    /// Counts a send, or refuses it if the cap is reached.
    pub(super) async fn count(&mut self, send: SendId) -> Result<(), CodeError> {
        let member = self.member;
        let rule = |record: &mut Record, (), at: Situation<'_>| record.count_send(send, member, at);
        self.copies.apply(Durability::Normal, self.deadline, (), rule).await
    }

    /// Takes back a send that was counted and then did not happen.
    pub(super) async fn uncount(self, send: SendId) -> Result<()> {
        self.edit(|record| record.forget_sends(|id, _| id == send)).await
    }

    /// Takes back the recipient's sends, now that one of them was verified.
    pub(super) async fn credit(self) -> Result<()> {
        let member = self.member;
        self.edit(|record| record.forget_sends(|_, owner| owner == member)).await
    }

    pub(super) async fn edit(mut self, edit: impl Fn(&mut Record)) -> Result<()> {
        self.copies.edit(Durability::Normal, self.deadline, edit).await
    }
}
