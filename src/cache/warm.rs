//! Loading many rows with few queries.

use std::{collections::HashMap, fmt::Display};

use futures_util::future::try_join_all;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    entry::Purpose,
    generation::Generation,
    lease::Lease,
    rules::{Step, Usable},
    shared::Shared,
};
use crate::{Result, load::LoadError, store::Snapshot};

/// Keys in one query. Older SQLite takes 999 parameters, and Oracle 1,000 in a list.
pub(super) const CHUNK: usize = 500;

struct Claimed {
    id: String,
    lease: Lease,
    generation: Generation,
}

impl Shared {
    /// Claims the keys that need a load, loads them together, and gives the number stored.
    pub(super) async fn warm<K, T, E, I, F>(
        &self,
        keys: Vec<K>,
        loader: impl FnOnce(Vec<K>) -> F,
    ) -> Result<usize, LoadError<E>>
    where
        K: Display,
        T: Serialize + DeserializeOwned,
        I: IntoIterator<Item = (K, T)>,
        F: Future<Output = Result<I, E>>,
    {
        let permit = self.permit(self.patience()).await?;
        let claims: Vec<_> = keys.iter().map(|key| self.claim(key.to_string())).collect();
        let claims = try_join_all(claims).await?;
        let (keys, claims): (Vec<_>, Vec<_>) =
            keys.into_iter().zip(claims).filter_map(|(key, claim)| Some((key, claim?))).unzip();
        if keys.is_empty() {
            return Ok(0);
        }

        let tokens = claims.iter().map(|claim| claim.lease.token()).collect();
        let mut fills = Vec::new();
        {
            let found = self.load(permit, tokens, || loader(keys)).await?.into_iter();
            let mut found: HashMap<_, _> = found.map(|(key, row)| (key.to_string(), row)).collect();
            let rows: Vec<_> = claims.iter().map(|claim| found.remove(&claim.id)).collect();
            // A database may ignore case, accents or padding, and answer for `Ada` with the row of
            // `ada`. Only among plain numbers does a missing answer prove that there is no row.
            let is_exact = found.is_empty() && claims.iter().all(|claim| is_number(&claim.id));
            for (Claimed { lease, generation, .. }, row) in claims.into_iter().zip(rows) {
                if (row.is_some() || is_exact)
                    && let Some(row) = self.encode(row, generation).1.storable()
                {
                    fills.push(lease.fill(row, &self.policy));
                }
            }
        }
        Ok(try_join_all(fills).await?.iter().flatten().count())
    }

    async fn claim(&self, id: String) -> Result<Option<Claimed>> {
        let place = self.layout.home(&id);
        let generation = place.generations.current().await?;
        let mut lease = Lease::new(place, Purpose::Load, self.limits.lease, Snapshot::default());
        let step = lease.take(&Usable { generation, unreadable: None }).await?;
        Ok(matches!(step, Step::Load).then_some(Claimed { id, lease, generation }))
    }
}

fn is_number(id: &str) -> bool {
    id.parse::<i128>().is_ok_and(|number| number.to_string() == id)
}
