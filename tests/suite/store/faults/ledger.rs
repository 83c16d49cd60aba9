//! What clients were told, and the rules that it must obey.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use cloakroom::ErrorKind;
use serde::{Deserialize, Serialize};

/// A session as one request saw it. Each session has a user of its own, who is also its `owner`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub user: Option<String>,
    pub owner: Option<String>,
    /// Each `update` appends a random mark.
    pub marks: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ask {
    Login,
    Read,
    Update(u64),
    /// A logout or a revocation.
    End,
    Issue,
    Verify,
    /// A route that does not use its session.
    Plain,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Told {
    Done,
    Saw(View),
    /// The session has ended, or the code is spent.
    No,
    /// A 503.
    Failed(ErrorKind, String),
    /// Any other status, or no answer at all.
    Nonsense(String),
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// The session's user, or the code's recipient.
    pub subject: String,
    pub ask: Ask,
    pub told: Told,
    pub sent: Instant,
    pub answered: Instant,
}

impl Entry {
    pub fn took(&self) -> Duration {
        self.answered - self.sent
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.told, Told::Failed(..) | Told::Nonsense(_))
    }
}

/// The entries that break each rule.
pub fn check(entries: &[Entry], deadline: Duration) -> HashMap<&'static str, Vec<&Entry>> {
    let mut subjects = HashMap::<_, Vec<_>>::new();
    entries.iter().for_each(|entry| subjects.entry(&entry.subject).or_default().push(entry));

    let mut broken = HashMap::<_, Vec<_>>::new();
    for story in subjects.values() {
        let acknowledged = |ask| story.iter().filter(move |e| e.ask == ask && e.told == Told::Done);
        let ended = acknowledged(Ask::End).map(|entry| entry.answered).min();
        let first_end = story.iter().filter(|e| e.ask == Ask::End).map(|entry| entry.sent).min();
        let accepted = acknowledged(Ask::Verify).count();
        let updates: HashMap<_, _> = (story.iter())
            .filter_map(|e| if let Ask::Update(mark) = e.ask { Some((mark, *e)) } else { None })
            .collect();

        for &entry in story {
            let mut rule = |name, is_broken: bool| {
                if is_broken {
                    broken.entry(name).or_default().push(entry);
                }
            };
            // That handler makes two calls, a read and an update, and each has the whole timeout.
            let calls = if matches!(entry.ask, Ask::Update(_)) { 2 } else { 1 };
            rule("a request waited past its deadline", entry.took() > calls * deadline);
            rule(
                "a request got neither its answer nor a 503",
                matches!(entry.told, Told::Nonsense(_)),
            );
            rule("a route without sessions failed", entry.ask == Ask::Plain && entry.has_failed());
            rule("a code was accepted twice", accepted > 1 && entry.told == Told::Done);

            let Told::Saw(view) = &entry.told else { continue };
            let mut names = view.user.iter().chain(&view.owner);
            let is_foreign = names.any(|name| *name != entry.subject)
                || view.marks.iter().any(|mark| !updates.contains_key(mark));
            rule("a reply came from another session", is_foreign);
            let is_after_end = ended.is_some_and(|ended| ended < entry.sent);
            rule("an acknowledged logout was undone", is_after_end && view.user.is_some());
            let marks: HashSet<_> = view.marks.iter().collect();
            rule("an update was applied twice", marks.len() < view.marks.len());
            let was_refused = |update: &&Entry| {
                matches!(update.told, Told::No | Told::Failed(ErrorKind::Unavailable, _))
            };
            let mut applied = view.marks.iter().filter_map(|mark| updates.get(mark));
            rule("a refused update was applied", applied.any(was_refused));

            let is_missing = |(mark, update): (&u64, &&Entry)| {
                !update.has_failed() && update.answered < entry.sent && !marks.contains(mark)
            };
            let must_live = first_end.is_none_or(|end| entry.answered < end);
            rule(LOST, must_live && (view.user.is_none() || updates.iter().any(is_missing)));
        }
    }
    broken
}

/// The one rule that a failover may break, since replication is asynchronous.
pub const LOST: &str = "an acknowledged write was lost";

#[test]
fn the_checker_notices_each_broken_rule() {
    let saw = |user: &str, marks: &[u64]| {
        Told::Saw(View { user: Some(user.into()), owner: Some(user.into()), marks: marks.into() })
    };
    let refused = Told::Failed(ErrorKind::Unavailable, String::new());
    let stories = [
        ("another session", vec![(Ask::Read, saw("bob", &[]))]),
        ("logout was undone", vec![(Ask::End, Told::Done), (Ask::Read, saw("ada", &[]))]),
        ("accepted twice", vec![(Ask::Verify, Told::Done), (Ask::Verify, Told::Done)]),
        ("applied twice", vec![(Ask::Update(1), saw("ada", &[1, 1]))]),
        ("refused update", vec![(Ask::Update(1), refused), (Ask::Read, saw("ada", &[1]))]),
        ("was lost", vec![(Ask::Update(1), saw("ada", &[1])), (Ask::Read, saw("ada", &[]))]),
    ];
    let (start, second) = (Instant::now(), Duration::from_secs(1));
    for (rule, story) in stories {
        let entry = |((ask, told), step): (_, u32)| {
            let sent = start + second * 2 * step;
            Entry { subject: "ada".into(), ask, told, sent, answered: sent + second }
        };
        let entries: Vec<_> = story.into_iter().zip(0..).map(entry).collect();
        let broken: Vec<_> = check(&entries, second).into_keys().collect();
        assert!(matches!(broken[..], [only] if only.contains(rule)), "{rule}: {broken:?}");
        assert!(check(&entries, second / 4).contains_key("a request waited past its deadline"));
    }
}
