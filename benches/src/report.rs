//! Markdown tables.

use std::{fmt, fs, process::Command};

use anyhow::Result;

use crate::{
    app::{Contender, Route},
    cases::Case,
    rig::Sample,
};

/// The median and the range of a figure over the rounds.
pub struct Spread {
    pub low: f64,
    pub median: f64,
    pub high: f64,
}

impl Spread {
    pub fn of(rounds: impl Iterator<Item = f64>) -> Self {
        let mut sorted: Vec<_> = rounds.collect();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        let median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        Self { low: sorted[0], median, high: sorted[last] }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2}x ({:.2}–{:.2})", self.median, self.low, self.high)
    }
}

pub struct Series {
    pub contender: Contender,
    pub samples: Vec<Sample>,
    pub note: Option<String>,
}

pub struct Outcome {
    pub case: Case,
    pub series: Vec<Series>,
}

impl Outcome {
    pub fn of(&self, contender: Contender) -> Option<&Series> {
        self.series.iter().find(|series| series.contender == contender)
    }

    /// Throughput against the first contender, round by round.
    pub fn ratio(&self, series: &Series) -> Spread {
        let rounds = series.samples.iter().zip(&self.series[0].samples);
        Spread::of(rounds.map(|(sample, first)| sample.rate / first.rate))
    }

    /// App CPU per request beyond that of axum alone, round by round.
    fn added(&self, contender: Contender) -> Option<impl Iterator<Item = f64>> {
        let rounds = self.of(contender)?.samples.iter().zip(&self.of(Contender::Bare)?.samples);
        Some(rounds.map(|(sample, bare)| sample.app_micros - bare.app_micros))
    }

    pub fn print(&self) {
        for (n, series) in self.series.iter().enumerate() {
            let median =
                |figure: fn(&Sample) -> f64| Spread::of(series.samples.iter().map(figure)).median;
            let added = self.added(series.contender).map(Spread::of);
            let cells = [
                if n == 0 { self.case.title.into() } else { String::new() },
                series.contender.to_string(),
                if n == 0 { "1".into() } else { self.ratio(series).to_string() },
                format!("{:.0}", median(|sample| sample.rate)),
                format!("{:.2}", median(|sample| sample.p99_millis)),
                format!("{:.1}", median(|sample| sample.app_micros)),
                added.map(|added| format!("{:.1}", added.median)).unwrap_or_default(),
                format!("{:.0}%", median(|sample| sample.rate * sample.app_micros / 1e4)),
                format!("{:.1}", median(|sample| sample.redis_micros)),
                format!("{:.2}", median(|sample| sample.commands)),
                format!("{:.0}", median(|sample| sample.bytes)),
            ];
            println!("| {} |", cells.join(" | "));
        }
    }
}

pub fn table(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

pub fn method(rounds: u32, seconds: u32) -> Result<()> {
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name\t: "));
    let redis = String::from_utf8(Command::new("redis-server").arg("--version").output()?.stdout)?;
    let redis = redis.split([' ', '=']).nth(3).unwrap_or_default();
    println!("{}, Redis {redis}.", model.unwrap_or(std::env::consts::ARCH));
    println!(
        "Medians of {rounds} interleaved rounds of {seconds} s, with the range of the ratios."
    );
    Ok(())
}

pub fn header() {
    println!("CPU, commands and bytes are per request. Commands include those that scripts run.");
    table(&[
        "Work",
        "Contender",
        "Ratio",
        "Requests/s",
        "p99, ms",
        "App CPU, µs",
        "Beyond axum, µs",
        "App core busy",
        "Redis CPU, µs",
        "Commands",
        "Bytes to Redis",
    ]);
}

pub fn added_cpu(outcomes: &[Outcome]) {
    let mut reads = outcomes.iter().filter(|outcome| outcome.case.route == Route::Read);
    let Some(outcome) = reads.find(|outcome| outcome.of(Contender::Bare).is_some()) else { return };
    table(&["App CPU added to a read, against", "cloakroom's share"]);
    for peer in [
        Contender::Tower,
        Contender::TowerFixed,
        Contender::AxumSession,
        Contender::AxumSessionShared,
    ] {
        if let Some((ours, theirs)) = outcome.added(Contender::Cloakroom).zip(outcome.added(peer)) {
            let share = Spread::of(ours.zip(theirs).map(|(ours, theirs)| ours / theirs));
            println!("| {peer} | {share} |");
        }
    }
}

pub fn notes(outcomes: &[Outcome]) {
    println!();
    for Outcome { case, series } in outcomes {
        for Series { contender, note, .. } in series {
            if let Some(note) = note {
                println!("- {}: {contender} {note}.", case.title);
            }
        }
    }
}
