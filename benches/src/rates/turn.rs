//! Timing the two sides in turn, each in a fresh process and on a fresh Redis.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Instant,
};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::{
    jobs::{Job, Operation, Work},
    ours, plain,
};
use crate::{
    process::{APP_CORE, Role},
    report::{self, Spread},
    server::{Redis, Topology},
};

#[derive(Serialize, Deserialize)]
enum Side {
    Plain,
    Ours,
}

#[derive(Serialize, Deserialize)]
pub struct Turn {
    side: Side,
    work: Work,
    callers: usize,
    warm_up: usize,
    seconds: u32,
    url: String,
}

impl Turn {
    /// Prints the operations a second.
    pub async fn run(self) -> Result<()> {
        let operation = match self.side {
            Side::Plain => plain::prepare(self.work, &self.url).await?,
            Side::Ours => ours::prepare(self.work, &self.url).await?,
        };
        let Self { warm_up, seconds, .. } = self;
        let first = self.repeat(&operation, 0, move |n| n < warm_up).await?;
        let start = Instant::now();
        let in_time = move |_| start.elapsed().as_secs() < seconds.into();
        let done = self.repeat(&operation, first, in_time).await? - first;
        println!("{}", done as f64 / start.elapsed().as_secs_f64());
        Ok(())
    }

    /// Runs numbered operations from `first` on, and gives the number of the next.
    async fn repeat(
        &self,
        operation: &Operation,
        first: usize,
        go_on: impl Fn(usize) -> bool + Copy + Send + 'static,
    ) -> Result<usize> {
        let next = Arc::new(AtomicUsize::new(first));
        let callers = (0..self.callers).map(|_| {
            let (operation, next) = (operation.clone(), next.clone());
            tokio::spawn(async move {
                while go_on(next.load(Relaxed)) {
                    operation(next.fetch_add(1, Relaxed)).await?;
                }
                anyhow::Ok(())
            })
        });
        try_join_all(callers).await?.into_iter().collect::<Result<()>>()?;
        Ok(next.load(Relaxed))
    }
}

pub fn compare(jobs: &[Job], rounds: u32, seconds: u32) -> Result<()> {
    if !jobs.is_empty() {
        report::table(&["Work", "Callers", "Plain fred, /s", "cloakroom, /s", "Ratio"]);
    }
    for &Job { name, title, work, callers, topology, warm_up } in jobs {
        let rate = |side| -> Result<f64> {
            let redis = Redis::start(topology)?;
            let turn = Turn { side, work, callers, warm_up, seconds, url: redis.url.clone() };
            Ok(Role::Rate(turn).spawn(APP_CORE).context(name)?.1)
        };
        let has_plain_form =
            topology == Topology::Standalone && !matches!(work, Work::HeavyLogin | Work::Call(_));
        if !has_plain_form {
            let rates = (0..rounds).map(|_| rate(Side::Ours)).collect::<Result<Vec<_>>>()?;
            println!("| {title} | {callers} | | {:.0} | |", Spread::of(rates.into_iter()).median);
            continue;
        }
        let rounds = (0..rounds).map(|_| Ok((rate(Side::Plain)?, rate(Side::Ours)?)));
        let rounds = rounds.collect::<Result<Vec<_>>>()?;
        let plain = Spread::of(rounds.iter().map(|round| round.0)).median;
        let ours = Spread::of(rounds.iter().map(|round| round.1)).median;
        let ratio = Spread::of(rounds.iter().map(|(plain, ours)| ours / plain));
        println!("| {title} | {callers} | {plain:.0} | {ours:.0} | {ratio} |");
    }
    Ok(())
}
