//! Child processes, pinned to cores.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    str::FromStr,
    time::Duration,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::runtime::Builder;

use crate::{app, link, rates};

pub const APP_CORE: &str = "0";
/// Redis, wrk and the slow link share this one.
pub const LOAD_CORE: &str = "1";
pub const BOTH_CORES: &str = "0,1";

pub fn pinned(cores: &str, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new("taskset");
    command.args(["--cpu-list", cores]).arg(program);
    command
}

/// A process that ends when this is dropped.
pub struct Process(pub Child);

impl Process {
    /// The CPU time that its threads have used, in the kernel too.
    pub fn cpu_micros(&self) -> Result<f64> {
        let mut nanos = 0.0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.0.id()))? {
            let stat = fs::read_to_string(thread?.path().join("schedstat"))?;
            nanos += stat.split(' ').next().unwrap_or_default().parse::<f64>()?;
        }
        Ok(nanos / 1e3)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// What this program does as its own child. It answers with one line: a port or a rate.
#[derive(Serialize, Deserialize)]
pub enum Role {
    App(app::Settings),
    Link { redis_port: u16, round_trip: Duration },
    Rate(rates::Turn),
}

impl Role {
    pub fn spawn<T: FromStr>(&self, cores: &str) -> Result<(Process, T)> {
        let mut command = pinned(cores, std::env::current_exe()?);
        command.arg("--role").arg(serde_json::to_string(self)?).stdout(Stdio::piped());
        let mut process = Process(command.spawn()?);
        let mut line = String::new();
        BufReader::new(process.0.stdout.as_mut().context("no pipe")?).read_line(&mut line)?;
        Ok((process, line.trim().parse().ok().context("a child process failed")?))
    }

    pub fn play(self) -> Result<()> {
        let mut builder = match std::thread::available_parallelism()?.get() {
            1 => Builder::new_current_thread(),
            _ => Builder::new_multi_thread(),
        };
        let runtime = builder.enable_all().build()?;
        match self {
            Self::App(settings) => runtime.block_on(app::serve(settings)),
            Self::Link { redis_port, round_trip } => link::serve(redis_port, round_trip),
            Self::Rate(turn) => runtime.block_on(turn.run()),
        }
    }
}
