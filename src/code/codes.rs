//! The [`Codes`] handle.

use std::{error::Error as StdError, fmt, sync::Arc};

use rand::distr::{Distribution, Uniform};
use sha2::{Digest, Sha256};

use super::{
    Code, CodeError, CodesBuilder, Recipient, SealedCode, SenderError,
    record::{Context, Entry, Judgement, Record, Situation},
    records::Records,
    typed,
};
use crate::{Error, Result, Secret, Store, codec::Cipher, store::Durability};

/// Issues and verifies the codes of one purpose. Clones are cheap.
///
/// A call that changes something makes two round trips, and one that is refused makes one.
/// During a rotation it makes up to three for each secret.
#[derive(Clone)]
pub struct Codes {
    shared: Arc<Shared>,
    context: Context,
}

struct Shared {
    purpose: String,
    records: Records,
    /// `Uniform` rejects the draws that would favour some codes; `random_range` does not.
    values: Uniform<u64>,
    seals: Vec<Cipher>,
}

impl Codes {
    /// Starts the codes for `purpose`, such as `"login"`. Purposes share no codes and no budgets.
    pub fn builder(store: Store, purpose: impl Into<String>, secret: Secret) -> CodesBuilder {
        CodesBuilder::new(store, purpose.into(), secret)
    }

    pub(super) fn new(records: Records, purpose: String, secret: &Secret) -> Result<Self> {
        let values = Uniform::try_from(records.policy.values())
            .map_err(|error| Error::config(error.to_string()))?;
        let seals = Cipher::ring(secret, &format!("code delivery {purpose}"))?;
        let shared = Arc::new(Shared { purpose, records, values, seals });
        Ok(Self { shared, context: Context::default() })
    }

    /// A handle whose codes verify only with the same `context`, such as a payment or a browser.
    ///
    /// Each further call narrows the context. All contexts share the recipient's budgets.
    #[must_use]
    pub fn with_context(&self, context: impl AsRef<[u8]>) -> Self {
        let digest = Sha256::new_with_prefix(self.context).chain_update(context).finalize();
        Self { shared: self.shared.clone(), context: std::array::from_fn(|index| digest[index]) }
    }

    /// Counts a send and gives the code to deliver. A resend usually repeats the live code.
    ///
    /// It is refused during the cooldown, past the limit of sends, and while no guess would be
    /// judged. If it is cancelled, the send may have been counted.
    pub async fn issue(&self, recipient: &Recipient) -> Result<Code, CodeError> {
        let Shared { records, values, .. } = &*self.shared;
        let send = rand::random();
        let rule = |record: &mut Record, chosen: Option<Entry>, at: Situation<'_>| {
            let draw = || values.sample(&mut rand::rng());
            let entry = chosen.unwrap_or_else(|| record.choose(self.context, draw, at));
            record.issue(entry, send, at).map(|()| Some(entry))
        };
        let entry = records.apply(recipient, Durability::Normal, None, rule).await?;
        let Entry { value, expires, .. } = entry.expect("a secret has at least one key");
        Ok(Code {
            digits: typed::digits_of(value),
            recipient: recipient.clone(),
            send,
            expires,
            expires_in: records.policy.lifetime,
        })
    }

    /// [Issues](Self::issue) a code and hands it to `sender`, whose result it returns.
    ///
    /// If `sender` fails, the send is [given back](Self::undelivered) and the error is
    /// [`CodeError::Undelivered`]. A cancelled call keeps its cooldown, or hanging up would be a
    /// way around it.
    pub async fn send<T, E, F>(
        &self,
        recipient: &Recipient,
        sender: impl FnOnce(Code) -> F,
    ) -> Result<T, CodeError>
    where
        F: Future<Output = Result<T, E>>,
        E: Into<Box<dyn StdError + Send + Sync>>,
    {
        let code = self.issue(recipient).await?;
        let cause = match sender(code.clone()).await {
            Ok(output) => return Ok(output),
            Err(cause) => SenderError(cause.into()),
        };
        if let Err(error) = self.undelivered(&code).await {
            tracing::warn!(%error, "could not lift the cooldown after a failed delivery");
        }
        Err(CodeError::Undelivered(cause))
    }

    /// Reports that `code` could not be delivered, so the recipient may ask again at once.
    ///
    /// The code stays live, since a message whose delivery timed out may still arrive. Calling
    /// this again, or after a later send, lifts no other cooldown.
    pub async fn undelivered(&self, code: &Code) -> Result<()> {
        self.edit(&code.recipient, |record| record.refund(code.send)).await
    }

    /// Spends the code if `typed` is right. Everything else is an `Err`.
    ///
    /// The answer is given only once the spending or the wrong guess is stored, on the replicas
    /// too. After a cancellation or a store error, either may have been.
    pub async fn verify(&self, recipient: &Recipient, typed: &str) -> Result<(), CodeError> {
        let records = &self.shared.records;
        let digits = records.policy.digits;
        let guess = typed::value_of(typed, digits).ok_or(CodeError::Malformed { digits })?;
        let rule = |record: &mut Record, so_far: Judgement, at: Situation<'_>| {
            Ok::<_, CodeError>(so_far.max(record.judge(self.context, guess, at)?))
        };
        match records.apply(recipient, Durability::Critical, Judgement::NoCode, rule).await? {
            Judgement::Right => Ok(()),
            Judgement::Wrong { guesses_left } => Err(CodeError::Wrong { guesses_left }),
            Judgement::NoCode => Err(CodeError::Expired),
        }
    }

    /// Ends a recipient's lock-out and cooldown and refills both budgets, for an operator.
    ///
    /// Live codes stay live and spent ones spent. It is safe to call again after an error or a
    /// cancellation.
    pub async fn unlock(&self, recipient: &Recipient) -> Result<()> {
        self.edit(recipient, Record::unlock).await
    }

    /// Encrypts `code` and its recipient for a job queue. It makes no round trip.
    pub fn seal(&self, code: &Code) -> Result<SealedCode> {
        SealedCode::new(code, &self.shared.seals)
    }

    /// Opens what was [sealed](Self::seal) for the same purpose. It makes no round trip.
    ///
    /// It gives [`CodeError::Expired`] when the code is too old to be worth delivering, and
    /// [`CodeError::Store`] if it was altered or made with an unknown secret.
    pub fn open(&self, sealed: &SealedCode) -> Result<Code, CodeError> {
        let code = sealed.open(&self.shared.seals, self.shared.records.store.now())?;
        if code.expires_in.is_zero() { Err(CodeError::Expired) } else { Ok(code) }
    }

    async fn edit(&self, to: &Recipient, edit: impl Fn(&mut Record)) -> Result<()> {
        let rule = |record: &mut Record, (), _: Situation<'_>| {
            edit(record);
            Ok(())
        };
        self.shared.records.apply(to, Durability::Normal, (), rule).await
    }
}

impl fmt::Debug for Codes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Codes")
            .field("purpose", &self.shared.purpose)
            .field("policy", &self.shared.records.policy)
            .finish_non_exhaustive()
    }
}
