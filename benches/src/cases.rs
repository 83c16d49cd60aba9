//! What is measured over HTTP.

use std::time::Duration;

use crate::{
    app::{
        Accounts,
        Contender::{self, *},
        Route::{self, *},
        Setup,
    },
    data::{LARGE, LARGE_RANDOM, SMALL, Shape},
    process::{APP_CORE, BOTH_CORES},
    server::Topology::{self, *},
};

#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    pub title: &'static str,
    /// Ratios are to the first.
    pub contenders: &'static [Contender],
    pub route: Route,
    pub shape: Shape,
    pub accounts: Accounts,
    pub setup: Setup,
    pub sessions: usize,
    pub connections: usize,
    pub topology: Topology,
    pub app_cores: &'static str,
    pub all_due: bool,
}

impl Case {
    /// cloakroom slides once in a sixtieth of this. At 8 s that is 133 ms, and 12,000 sessions take
    /// longer to come round again, up to 90,000 requests a second. Otherwise it is the default.
    pub fn idle_timeout(&self) -> Duration {
        Duration::from_secs(if self.all_due { 8 } else { 30 * 60 })
    }
}

pub const USUAL: Case = Case {
    name: "",
    title: "",
    contenders: &[Tower, Cloakroom],
    route: Read,
    shape: SMALL,
    accounts: Accounts::Anonymous,
    setup: Setup::Plain,
    sessions: 3000,
    connections: 64,
    topology: Standalone,
    app_cores: APP_CORE,
    all_due: false,
};

#[rustfmt::skip]
pub fn all() -> Vec<Case> {
    let read = |name, title| Case { name, title, ..USUAL };
    let write = |name, title| Case { route: Write, ..read(name, title) };
    let due = |name, title| Case { all_due: true, sessions: 12_000, ..read(name, title) };
    let wide = |case| Case { shape: Shape::Wide(1000), sessions: 300, ..case };
    let huge = |case| Case { shape: Shape::Cart(17_000), sessions: 32, connections: 8, ..case };
    let signed_in = |case| Case { accounts: Accounts::OneEach, ..case };
    let axum_login = |case| Case { setup: Setup::AxumLogin, ..signed_in(case) };
    let everyone = &[Tower, Bare, TowerFixed, AxumSession, AxumSessionShared, Cloakroom, Bridge];
    let both_ways = &[Tower, Cloakroom, Bridge];
    vec![
        Case { contenders: everyone, ..read("read-300", "Read, 300 B") },
        Case { contenders: &[Tower, Bare, AxumSession, Cloakroom, Bridge], ..write("write-300", "Write, 300 B") },
        Case { shape: LARGE, contenders: both_ways, ..read("read-4k", "Read, 4 KB cart") },
        Case { shape: LARGE, contenders: both_ways, ..write("write-4k", "Write, 4 KB cart") },
        Case { shape: LARGE_RANDOM, ..read("read-token", "Read, 4 KB random token") },
        Case { shape: LARGE_RANDOM, ..write("write-token", "Write, 4 KB random token") },
        signed_in(read("signed-in-read", "Read, signed in")),
        signed_in(write("signed-in-write", "Write, signed in")),
        axum_login(read("axum-login-read", "Read, axum-login")),
        axum_login(write("axum-login-write", "Write, axum-login")),
        Case { setup: Setup::Protected, ..read("protected-read", "Read, signed and encrypted") },
        Case { setup: Setup::Protected, ..write("protected-write", "Write, signed and encrypted") },
        Case { topology: Tls, ..read("tls-read", "Read, TLS") },
        Case { topology: Tls, ..write("tls-write", "Write, TLS") },
        Case { topology: Replicated, ..read("replica-read", "Read, with a replica") },
        Case { topology: Replicated, ..write("replica-write", "Write, with a replica") },
        Case { route: ReadAll, ..read("all-300", "Read every attribute, 300 B") },
        Case { route: ReadAll, shape: LARGE, ..read("all-4k", "Read every attribute, 4 KB cart") },
        due("slide-anonymous", "Read, all due to slide"),
        Case { accounts: Accounts::OneEach, ..due("slide-signed-in", "Read, all due, signed in") },
        Case { connections: 1, ..read("single-read", "Read, one connection") },
        Case { connections: 1, ..write("single-write", "Write, one connection") },
        Case { topology: Cluster, ..read("cluster-read", "Read, Cluster") },
        Case { topology: Cluster, ..write("cluster-write", "Write, Cluster") },
        Case { topology: Distant(1), ..read("link-read", "Read, 1 ms link") },
        Case { topology: Distant(1), ..write("link-write", "Write, 1 ms link") },
        Case { app_cores: BOTH_CORES, ..read("threads-read", "Read, two threads") },
        Case { app_cores: BOTH_CORES, ..write("threads-write", "Write, two threads") },
        Case { route: Unused, contenders: &[Bare, Tower, Cloakroom], ..read("unused", "Session not used") },
        Case { sessions: 1_000_000, ..read("grow-million", "Read, a million sessions") },
        Case { sessions: 1000, accounts: Accounts::OneForAll, ..read("grow-devices", "Read, 1,000 devices of one user") },
        wide(read("grow-wide-read", "Read, 1,000 attributes")),
        wide(write("grow-wide-write", "Write, 1,000 attributes")),
        huge(read("grow-huge-read", "Read, 0.5 to 1 MB")),
        huge(write("grow-huge-write", "Write, 0.5 to 1 MB")),
        Case { route: Update, sessions: 1, connections: 500, ..read("grow-writers", "500 writers on one session") },
    ]
}
