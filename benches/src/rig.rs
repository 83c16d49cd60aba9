//! One contender in one case: its app, its Redis and its sessions.

use anyhow::{Result, ensure};

use crate::{
    app::{Accounts, Contender, Route, Settings},
    cases::Case,
    client,
    process::{Process, Role},
    server::Redis,
    wrk::Load,
};

/// One turn. CPU and commands are per request.
pub struct Sample {
    pub rate: f64,
    pub p99_millis: f64,
    pub app_micros: f64,
    pub redis_micros: f64,
    pub commands: f64,
    /// Sent to Redis.
    pub bytes: f64,
}

pub struct Rig {
    case: Case,
    contender: Contender,
    app: Process,
    port: u16,
    pub redis: Redis,
    cookies: Vec<String>,
    turns: u64,
    answered: u64,
    slides: f64,
}

impl Rig {
    pub fn start(mut case: Case, contender: Contender) -> Result<Self> {
        if contender == Contender::Bare {
            case.route = Route::Unused;
        }
        let redis = Redis::start(case.topology)?;
        let settings = Settings {
            contender,
            redis_url: redis.url.clone(),
            idle_timeout: case.idle_timeout(),
            shape: case.shape,
            accounts: case.accounts,
            setup: case.setup,
            certificate: redis.certificate.clone(),
        };
        let (app, port) = Role::App(settings).spawn(case.app_cores)?;
        let cookies = Vec::new();
        Ok(Self { case, contender, app, port, redis, cookies, turns: 0, answered: 0, slides: 0.0 })
    }

    pub fn pid(&self) -> u32 {
        self.app.0.id()
    }

    pub fn add_sessions(&mut self, count: usize) -> Result<()> {
        let next = self.cookies.len();
        self.cookies.extend(client::seed(self.port, next..next + count)?);
        if self.contender == Contender::Bare {
            // So that its requests are as long as the others'.
            self.cookies.fill(format!("id={:022}", 0));
        }
        Ok(())
    }

    pub fn warm_up(&mut self) -> Result<()> {
        self.measure(1).map(drop)
    }

    pub fn measure(&mut self, seconds: u32) -> Result<Sample> {
        // Sessions with a short timeout do not outlast the other contenders' turns.
        if self.cookies.is_empty() || self.case.all_due {
            self.cookies.clear();
            self.redis.empty()?;
            self.add_sessions(self.case.sessions)?;
            if !matches!(self.case.accounts, Accounts::Anonymous) {
                // As a browser does that follows the login's redirect.
                client::increments(self.port, &self.cookies)?;
            }
        }
        let Case { route, connections, .. } = self.case;
        let before = self.counters()?;
        let load = Load { port: self.port, route, connections, cookies: &self.cookies };
        let summary = load.run(seconds)?;
        let after = self.counters()?;
        let [app, redis, commands, slides, bytes] = std::array::from_fn(|n| after[n] - before[n]);

        self.turns += 1;
        self.answered += summary.requests;
        self.slides += slides;
        let requests = summary.requests as f64;
        Ok(Sample {
            rate: requests / summary.micros * 1e6,
            p99_millis: summary.p99_micros / 1e3,
            app_micros: app / requests,
            redis_micros: redis / requests,
            commands: commands / requests,
            bytes: bytes / requests,
        })
    }

    fn counters(&mut self) -> Result<[f64; 5]> {
        let slide = if self.is_ours() { "pexpireat:" } else { "set:" };
        let Self { app, redis, .. } = self;
        Ok([
            app.cpu_micros()?,
            redis.cpu_micros()?,
            redis.calls("")?,
            redis.calls(slide)?,
            redis.bytes_received()?,
        ])
    }

    fn is_ours(&self) -> bool {
        matches!(self.contender, Contender::Cloakroom | Contender::Bridge)
    }

    /// Checks that the work was really done, and gives what a reader should know about it.
    pub fn finish(self) -> Result<Option<String>> {
        let answered = self.answered;
        if self.case.route.writes() {
            let kept = client::increments(self.port, &self.cookies)?;
            // wrk stops with a request in flight on each connection.
            let sent = answered + self.turns * self.case.connections as u64;
            if self.case.route == Route::Update && !self.is_ours() {
                return Ok(Some(format!("kept {kept} of {answered} acknowledged increments")));
            }
            ensure!((answered..=sent).contains(&kept), "{answered} writes counted to {kept}");
        }
        if self.case.all_due {
            let slides = self.slides / answered as f64;
            ensure!(
                slides > 0.95,
                "only {slides:.2} slides a request; the case needs more sessions"
            );
            return Ok(Some(format!("moved {slides:.2} deadlines a request")));
        }
        Ok(self.redis.round_trip.map(|time| format!("had a round trip of {time:.2?} when idle")))
    }
}
