//! The [`Codes`] handle.

use std::{error::Error as StdError, fmt, sync::Arc};

use sha2::{Digest, Sha256};

use super::{
    Code, CodeError, CodesBuilder, LinkError, LinkToken, Recipient, SealedCode, SenderError,
    destinations::Destinations,
    link::Link,
    purpose::Purpose,
    record::{Context, NO_CONTEXT, Record, Source},
    records::Records,
    typed,
};
use crate::{Result, Secret, Store, codec::Cipher};

/// Issues and verifies the codes of one purpose. Clones are cheap.
///
/// ```
/// use cloakroom::{Secret, Store, code::{Codes, Recipient}};
///
/// # #[tokio::main] async fn main() -> Result<(), cloakroom::code::CodeError> {
/// let secret = Secret::new(rand::random::<[u8; 32]>())?;
/// let codes = Codes::builder(Store::memory(), "login", secret).build()?;
///
/// let ada = Recipient::parse("ada@example.com")?;
/// let code = codes.issue(&ada).await?;
/// codes.verify(&ada, code.as_str()).await?;
/// assert!(codes.verify(&ada, code.as_str()).await.is_err());
/// # Ok(()) }
/// ```
///
/// A call that changes something makes two round trips, and one that is refused makes one. The
/// cap of a mailbox or a block of numbers adds one, and so does each further secret. The store's
/// timeout covers a whole call.
#[derive(Clone)]
pub struct Codes {
    shared: Arc<Shared>,
    context: Context,
}

struct Shared {
    name: String,
    purpose: Purpose,
    /// Like `link_ciphers`, one for each secret, the current one first.
    job_ciphers: Vec<Cipher>,
    link_ciphers: Vec<Cipher>,
}

impl Codes {
    /// Starts the codes for `purpose`, such as `"login"`. Purposes share no codes and no budgets.
    pub fn builder(store: Store, purpose: impl Into<String>, secret: Secret) -> CodesBuilder {
        CodesBuilder::new(store, purpose.into(), secret)
    }

    pub(super) fn new(
        records: Records,
        destinations: Destinations,
        name: &str,
        secret: &Secret,
    ) -> Result<Self> {
        let shared = Shared {
            name: name.into(),
            purpose: Purpose::new(records, destinations)?,
            job_ciphers: Cipher::ring(secret, &format!("code delivery {name}"))?,
            link_ciphers: Cipher::ring(secret, &format!("code link {name}"))?,
        };
        Ok(Self { shared: Arc::new(shared), context: NO_CONTEXT })
    }

    /// A handle whose codes verify only with the same `context`, such as a payment or a browser.
    ///
    /// Each further call narrows the context. Contexts share the recipient's budgets until they
    /// have verified a code. From then on they have their own, which strangers cannot use up.
    #[must_use]
    pub fn with_context(&self, context: impl AsRef<[u8]>) -> Self {
        let digest = Sha256::new_with_prefix(self.context).chain_update(context).finalize();
        Self { shared: self.shared.clone(), context: std::array::from_fn(|index| digest[index]) }
    }

    /// Counts a send and gives the code to deliver. A resend usually repeats the live code.
    ///
    /// It is refused during the cooldown, past a limit of sends, while no guess would be judged,
    /// and for a number that is sent no codes. After a store error or a cancellation it starts no
    /// cooldown.
    pub async fn issue(&self, recipient: &Recipient) -> Result<Code, CodeError> {
        self.shared.purpose.issue(recipient, self.context).await
    }

    /// [Issues](Self::issue) a code and hands it to `sender`, whose result it returns.
    ///
    /// If `sender` fails, the send is [given back](Self::undelivered) and the error is
    /// [`CodeError::Undelivered`]. A call that is cancelled while `sender` runs keeps its
    /// cooldown, since the message may be out. Spawn the call to see it through a hang-up.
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
        self.shared.purpose.edit(&code.recipient, |record| record.mark_failed(code.send)).await
    }

    /// Spends the code if `typed` is right. Everything else is an `Err`.
    ///
    /// The answer is given only once the use or the wrong guess is stored, on the replicas too.
    /// After a store error or a cancellation a right code is not spent, so it can be tried again.
    pub async fn verify(&self, recipient: &Recipient, typed: &str) -> Result<(), CodeError> {
        let digits = self.shared.purpose.records.policy.digits;
        let value = typed::value_of(typed, digits).ok_or(CodeError::Malformed { digits })?;
        self.shared.purpose.spend(recipient, self.context, value, Source::Typed).await
    }

    /// The token of a link that stands for `code`. Using either spends both. It makes no round trip.
    pub fn link(&self, code: &Code) -> Result<LinkToken> {
        LinkToken::new(code, &self.shared.link_ciphers[0])
    }

    /// Tells whom a link is for, and spends nothing. Call it on the link's `GET`, which mail
    /// scanners make too, and show a button that posts to [`verify_link`](Self::verify_link).
    ///
    /// It makes no round trip, so it cannot tell that a link was used. Sign no one in on it.
    pub fn peek_link(&self, token: &str) -> Result<Recipient, CodeError> {
        Ok(self.open_link(token)?.recipient)
    }

    /// Spends a link as [`verify`](Self::verify) spends a code, and tells whom it was sent to.
    ///
    /// A link cannot be guessed, so it costs no guess and works during a lock-out.
    pub async fn verify_link(&self, token: &str) -> Result<Recipient, CodeError> {
        let Link { recipient, context, value, .. } = self.open_link(token)?;
        match self.shared.purpose.spend(&recipient, context, value, Source::Link).await {
            Err(CodeError::Expired) => Err(LinkError::Expired.into()),
            spent => spent.map(|()| recipient),
        }
    }

    /// Ends the recipient's live codes and links in every context, as after a password reset.
    ///
    /// Budgets stay as they are. It is safe to call again after an error or a cancellation.
    pub async fn cancel(&self, recipient: &Recipient) -> Result<()> {
        self.shared.purpose.cancel(recipient).await
    }

    /// For an operator: ends a recipient's lock-outs and cooldowns and refills all its budgets,
    /// that of its mailbox or block of numbers included.
    ///
    /// Live codes stay live and spent ones spent. It is safe to call again after an error or a
    /// cancellation.
    pub async fn unlock(&self, recipient: &Recipient) -> Result<()> {
        self.shared.purpose.edit(recipient, Record::unlock).await
    }

    /// Whether anything is stored for the recipient. With a wrong purpose or secret nothing is.
    #[cfg(feature = "cli")]
    pub async fn knows(&self, recipient: &Recipient) -> Result<bool> {
        self.shared.purpose.knows(recipient).await
    }

    /// Encrypts `code` and its recipient for a job queue. It makes no round trip.
    pub fn seal(&self, code: &Code) -> Result<SealedCode> {
        SealedCode::new(code, &self.shared.job_ciphers)
    }

    /// Opens what was [sealed](Self::seal) for the same purpose. It makes no round trip.
    ///
    /// It gives [`CodeError::Expired`] when the code is too old to be worth delivering, and
    /// [`CodeError::Store`] if it was altered or made with an unknown secret.
    pub fn open(&self, sealed: &SealedCode) -> Result<Code, CodeError> {
        let code =
            sealed.open(&self.shared.job_ciphers, self.shared.purpose.records.store.now())?;
        if code.expires_in.is_zero() { Err(CodeError::Expired) } else { Ok(code) }
    }

    fn open_link(&self, token: &str) -> Result<Link, LinkError> {
        let link = Link::open(token, &self.shared.link_ciphers).ok_or(LinkError::Damaged)?;
        if link.expires <= self.shared.purpose.records.store.now() {
            return Err(LinkError::Expired);
        }
        if link.context == self.context { Ok(link) } else { Err(LinkError::OtherContext) }
    }
}

impl fmt::Debug for Codes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Codes")
            .field("purpose", &self.shared.name)
            .field("policy", &self.shared.purpose.records.policy)
            .finish_non_exhaustive()
    }
}
