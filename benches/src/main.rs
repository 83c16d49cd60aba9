//! Measures cloakroom and its peers. Tables go to standard output, progress to standard error.

mod app;
mod cases;
mod chart;
mod client;
mod data;
mod link;
mod memory;
mod process;
mod rates;
mod report;
mod rig;
mod server;
mod site;
mod trips;
mod wrk;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::{
    app::Contender,
    cases::Case,
    process::Role,
    report::{Outcome, Series},
    rig::Rig,
};

/// Measures cloakroom and its peers over real HTTP and Redis, on cores 0 and 1.
#[derive(Parser)]
#[command(name = "scripts/bench")]
struct Options {
    /// Runs only the cases whose name starts with one of these. The chart, throughput.svg, goes
    /// to docs/ after a run of all, and otherwise to target/
    filters: Vec<String>,
    /// How often the contenders take turns
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The length of one turn
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// Keeps this contender under the first case's load for --seconds, and prints its pid
    #[arg(long, value_name = "CONTENDER")]
    hold: Option<Contender>,
    /// Lists the cases
    #[arg(long)]
    list: bool,
    #[arg(long, hide = true)]
    role: Option<String>,
}

impl Options {
    fn selects(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.starts_with(filter))
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(role) = &options.role {
        return serde_json::from_str::<Role>(role)?.play();
    }
    let mut cases = cases::all();
    let mut jobs = rates::JOBS.to_vec();
    let names: Vec<_> = (cases.iter().map(|case| case.name))
        .chain(jobs.iter().map(|job| job.name))
        .chain([memory::NAME, trips::NAME])
        .collect();
    if options.list {
        println!("{}", names.join("\n"));
        return Ok(());
    }
    for filter in &options.filters {
        let known = names.iter().any(|name| name.starts_with(filter));
        ensure!(known, "no case starts with {filter:?}; see --list");
    }
    cases.retain(|case| options.selects(case.name));
    jobs.retain(|job| options.selects(job.name));

    if let Some(contender) = options.hold {
        let case = cases.first().context("--hold needs a case over HTTP")?;
        return hold(case, contender, options.seconds);
    }

    report::method(options.rounds, options.seconds)?;
    let mut outcomes = Vec::new();
    for case in cases {
        let outcome = compare(case, &options).context(case.name)?;
        if outcomes.is_empty() {
            report::header();
        }
        outcome.print();
        outcomes.push(outcome);
    }
    report::added_cpu(&outcomes);
    report::notes(&outcomes);
    let directory = if options.filters.is_empty() { "docs" } else { "target" };
    std::fs::create_dir_all(directory)?;
    std::fs::write(format!("{directory}/throughput.svg"), chart::draw(&outcomes))?;
    if options.selects(memory::NAME) {
        memory::compare()?;
    }
    if options.selects(trips::NAME) {
        trips::count()?;
    }
    rates::compare(&jobs, options.rounds, options.seconds)
}

/// The contenders take turns, so that a change in the machine's speed meets them all.
fn compare(case: Case, options: &Options) -> Result<Outcome> {
    eprintln!("{} ...", case.name);
    let mut entrants = Vec::new();
    for &contender in case.contenders {
        let mut rig = Rig::start(case, contender).context(contender)?;
        rig.warm_up().context(contender)?;
        entrants.push((rig, Series { contender, samples: Vec::new(), note: None }));
    }
    for _ in 0..options.rounds {
        for (rig, series) in &mut entrants {
            series.samples.push(rig.measure(options.seconds).context(series.contender)?);
        }
    }
    let series = entrants.into_iter().map(|(rig, series)| {
        Ok(Series { note: rig.finish().context(series.contender)?, ..series })
    });
    Ok(Outcome { case, series: series.collect::<Result<_>>()? })
}

fn hold(case: &Case, contender: Contender, seconds: u32) -> Result<()> {
    let mut rig = Rig::start(*case, contender)?;
    rig.warm_up()?;
    println!("perf record -p {} -- sleep {seconds}", rig.pid());
    let sample = rig.measure(seconds)?;
    rig.finish()?;
    println!("{:.0} requests a second, {:.1} µs of app CPU each", sample.rate, sample.app_micros);
    Ok(())
}
