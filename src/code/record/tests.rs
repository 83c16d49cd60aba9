use std::time::Duration;

use proptest::{collection::vec, prelude::*};

use super::{budgets::MAX_TRUSTED, entry::State, rules::MAX_CODES, *};
use crate::{
    clock::Timestamp,
    code::{CodeError, policy::Policy},
    testing::seeded,
};

const DAY: Duration = Duration::from_secs(86_400);
/// No code has this value.
const WRONG: u64 = 0;

/// A record that is stored, expired and read back between calls, as the store would.
#[derive(Default)]
struct World {
    record: Record,
    policy: Policy,
    now: Timestamp,
    drawn: u32,
}

impl World {
    fn wait(&mut self, time: Duration) {
        self.now = self.now + time;
        let expired = self.record.deadline(&self.policy) <= self.now;
        self.record = Format::V2.decode(&Format::encode(&self.record)).unwrap();
        self.record.prune(&self.policy, self.now);
        assert_eq!(expired, self.record == Record::default());
    }

    fn issue(&mut self, context: u16) -> Result<u64, CodeError> {
        let at = Situation { policy: &self.policy, now: self.now, copies: &[] };
        self.drawn += 1;
        let code = self.record.choose(hash(context), || 1_000_000 + u64::from(self.drawn), at);
        self.record.issue(code, self.drawn.to_be_bytes(), at).map(|()| code.value)
    }

    fn judge(&mut self, context: u16, guess: u64) -> Result<Judgement, CodeError> {
        let at = Situation { policy: &self.policy, now: self.now, copies: &[] };
        judge(&mut self.record, context, guess, at)
    }

    /// Makes one wrong guess as early as the rules allow.
    fn guess_wrong(&mut self) {
        loop {
            let refusal = match self.judge(0, WRONG) {
                Ok(Judgement::NoCode) => self.issue(0).err(),
                Ok(_) => return,
                Err(refusal) => Some(refusal),
            };
            self.wait(refusal.map_or(Duration::ZERO, |refusal| refusal.retry_after().unwrap()));
        }
    }
}

/// Judges a typed code, and settles it if it is right.
fn judge(
    record: &mut Record,
    context: u16,
    value: u64,
    at: Situation<'_>,
) -> Result<Judgement, CodeError> {
    let judgement = record.judge(&guess(context, value), at).map_err(|refusal| match refusal {
        Refusal::Final(error) => error,
        Refusal::Claimed => panic!("every claim was settled"),
    });
    let claimed = |code: &Entry| matches!(code.state, State::Claimed { .. });
    record.settle(&record.codes.iter().copied().filter(claimed).collect::<Vec<_>>());
    judgement
}

fn guess(context: u16, value: u64) -> Guess {
    let (context, never) = (hash(context), Timestamp::default());
    let (source, claim) = (Source::Typed, *b"claim id");
    Guess { context, value, source, claim, abandoned_before: never, exempt_until: never }
}

fn hash(context: u16) -> Context {
    u128::from(context).to_be_bytes()
}

#[test]
fn version_1_opens_with_its_code_and_budgets() {
    let bytes = b"\x01\0\0\0\0\0\0\0\0\x9a\x7e\xc9\0\x01\0\0\0\0\x01\0\
        \x01\0\0\0\x01\0\0\0\0\x01\0\0\
        \x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x07\0\0\0\0\0\x0f\x42\x41\0\0\0\0\x01\0\0\0\0\x04\x94\xe0\0";
    let record = Format::V1.decode(bytes).unwrap();
    let mut world = World { record, now: Timestamp::from_millis(256), ..World::default() };
    assert!(matches!(world.issue(8), Err(CodeError::TooSoon { .. })));
    assert_eq!(world.judge(7, WRONG).unwrap(), Judgement::Wrong { guesses_left: 3 });
    assert_eq!(world.judge(7, 1_000_001).unwrap(), Judgement::Right);
    assert!((0..bytes.len()).all(|length| Format::V1.decode(&bytes[..length]).is_none()));
}

#[test]
fn version_2_is_pinned() {
    let mut world = World { now: Timestamp::from_millis(256), ..World::default() };
    let code = world.issue(7).unwrap();
    let at = Situation { policy: &world.policy, now: world.now, copies: &[] };
    let guess = Guess { exempt_until: Timestamp::from_millis(512), ..guess(7, code) };
    world.record.judge(&guess, at).unwrap();

    let (context, now, no_guesses) = (&hash(7)[..], &b"\0\0\0\0\x01\0"[..], &[0; 14][..]);
    let sends = [b"\x01\0\0\0\x01", now, b"\x02", context].concat();
    let value = b"\0\0\0\0\0\x0f\x42\x41";
    let codes =
        [b"\x01", context, value, now, b"\0\0\0\x04\x94\xe0\x03", now, b"claim id"].concat();
    let trusted = [b"\x01", context, b"\0\x01\xcf\x7c\x59\0", no_guesses].concat();
    let bytes = [no_guesses, &sends, &codes, &trusted, b"\0\0\0\0\x02\0"].concat();
    assert_eq!(Format::encode(&world.record), bytes);
    assert!(Format::V2.decode(&bytes) == Some(world.record));
    assert!((0..bytes.len()).all(|length| Format::V2.decode(&bytes[..length]).is_none()));
}

#[test]
fn daily_sign_ins_from_a_trusted_context_give_a_stranger_no_more_guesses() {
    let guesses_if = |owner_signs_in: &dyn Fn(&mut World)| {
        let (mut world, mut guesses) = (World::default(), 0);
        for _ in 0..365 {
            owner_signs_in(&mut world);
            for _ in 0..14 {
                let _ = world.issue(0);
                guesses +=
                    usize::from(matches!(world.judge(0, WRONG), Ok(Judgement::Wrong { .. })));
                world.wait(DAY / 14);
            }
        }
        guesses
    };
    let sign_in = |world: &mut World| {
        let code = world.issue(1).unwrap();
        assert_eq!(world.judge(1, code).unwrap(), Judgement::Right);
    };
    assert_eq!(guesses_if(&sign_in), guesses_if(&|_| ()));
}

#[test]
fn fresh_trusted_contexts_do_not_multiply_the_sends() {
    let policy = Policy { resend_after: Duration::ZERO, ..Policy::default() };
    let mut world = World { policy, ..World::default() };
    for context in 1..500 {
        let Ok(code) = world.issue(context) else { continue };
        world.judge(context, code).unwrap();
        while world.issue(context).is_ok() {}
    }
    assert_eq!(world.record.budgets.trusted.len(), MAX_TRUSTED);
    assert!(world.record.sends.0.len() <= 100 + 11 * 10, "{}", world.record.sends.0.len());
}

/// The attacker guesses in bursts, and between them waits until the last one is forgotten.
#[test]
fn a_year_of_patient_guessing_gets_fewer_than_660_guesses() {
    let end = Timestamp::default() + 365 * DAY;
    let guesses_with = |burst: u32| {
        let mut world = World::default();
        let in_time = |count: &u32| {
            world.guess_wrong();
            let in_time = world.now < end;
            if count.is_multiple_of(burst) {
                world.wait(world.record.budgets.shared.forget_at.since(world.now));
            }
            in_time
        };
        (1..).take_while(in_time).count()
    };
    let best = (1..=300).map(guesses_with).max().unwrap();
    assert!((600..660).contains(&best), "{best}");
}

#[test]
fn lock_outs_double_up_to_a_month_even_if_no_budget_is_exhausted() {
    let mut world = World::default();
    for days in [1, 2, 4, 8, 16, 30, 30] {
        for _ in 0..15 {
            world.wait(DAY / 4);
            world.guess_wrong();
        }
        let refusal = world.issue(0).unwrap_err();
        assert!(
            matches!(refusal, CodeError::LockedOut { retry_after } if retry_after == days * DAY)
        );
    }
}

#[test]
fn a_full_record_refuses_new_contexts_and_keeps_its_codes() {
    let policy = Policy { max_sends: 10_000, resend_after: Duration::ZERO, ..Policy::default() };
    let mut world = World { policy, ..World::default() };
    let codes: Vec<_> = (0..2_000).filter_map(|context| world.issue(context).ok()).collect();
    assert_eq!(codes.len(), MAX_CODES);
    assert_eq!(world.judge(0, codes[0]).unwrap(), Judgement::Right);
}

#[test]
fn a_new_code_never_equals_a_spent_one() {
    let mut world = World::default();
    let spent = world.issue(0).unwrap();
    world.judge(0, spent).unwrap();
    let mut draws = [spent, spent + 1].into_iter();
    let at = Situation { policy: &world.policy, now: world.now, copies: &[] };
    assert_eq!(world.record.choose(hash(0), || draws.next().unwrap(), at).value, spent + 1);
}

#[test]
fn a_spent_code_outlasts_a_copy_that_a_resend_extended() {
    let mut world = World::default();
    let code = world.issue(0).unwrap();
    let mut shared = world.record.clone();
    world.wait(Duration::from_secs(299));
    assert_eq!(world.issue(0).unwrap(), code);
    let at = Situation { policy: &world.policy, now: world.now, copies: &[] };
    assert_eq!(judge(&mut shared, 0, code, at).unwrap(), Judgement::Right);

    world.wait(Duration::from_secs(299));
    shared.prune(&world.policy, world.now);
    let at = Situation { policy: &world.policy, now: world.now, copies: &[shared] };
    assert!(matches!(judge(&mut world.record, 0, code, at), Err(CodeError::Expired)));
}

proptest! {
    #![proptest_config(seeded())]

    /// Checks the default policy against a plain log of what happened.
    #[test]
    fn no_history_breaks_a_promise(
        steps in vec((0..8, 0..2_u16, prop_oneof![9 => 0..100_u64, 1 => 0..9_000_u64]), 0..200),
    ) {
        let mut world = World::default();
        let (mut messages, mut spent, mut is_trusted) = (vec![], vec![], false);
        // Context 0 is no context. Context 1 shares its budgets until it has verified a code.
        let (mut sends, mut wrong) = (vec![], [vec![], vec![]]);
        for (action, context, seconds) in steps {
            world.wait(Duration::from_secs(seconds));
            let (now, budget) = (world.now, usize::from(is_trusted && context == 1));
            let within = |times: &[Timestamp], seconds| {
                times.iter().filter(|&&time| now.since(time).as_secs() < seconds).count()
            };
            match action {
                0..3 => if let Ok(code) = world.issue(context) {
                    messages.push((context, code, now));
                    if action == 0 {
                        world.record.mark_failed(world.drawn.to_be_bytes());
                    } else {
                        sends.push((context, now));
                    }
                },
                3..7 => if let Ok(Judgement::Wrong { .. }) = world.judge(context, WRONG) {
                    wrong[budget].push(now);
                },
                _ => if let Some(&(_, code, _)) = messages.iter().rev().find(|m| m.0 == context)
                    && let Ok(Judgement::Right) = world.judge(context, code)
                {
                    prop_assert!(!spent.contains(&code));
                    spent.extend(messages.iter().filter(|m| m.0 == context).map(|m| m.1));
                    wrong[budget].clear();
                    sends.retain(|&(asker, time)| asker != context || now.since(time).as_secs() >= 600);
                    is_trusted |= context == 1;
                },
            }
            prop_assert!(within(&wrong[budget], 900) <= 5 && within(&wrong[budget], 86_400) <= 15);
            let own = sends.iter().filter(|send| !is_trusted || send.0 == context);
            let own: Vec<_> = own.map(|send| send.1).collect();
            prop_assert!(within(&own, 60) <= 1 && within(&own, 86_400) <= 10);

            let live: Vec<_> = world.record.codes.iter().filter(|code| code.is_live(now)).collect();
            prop_assert!(live.iter().filter(|code| code.context == hash(context)).count() <= 2);
            prop_assert!(live.iter().all(|code| now.since(code.born).as_secs() < 600));
            for (_, code, _) in &messages {
                let fresh = messages.iter().any(|m| m.1 == *code && within(&[m.2], 300) == 1);
                let is_live = live.iter().any(|entry| entry.value == *code);
                prop_assert_eq!(is_live, fresh && !spent.contains(code));
            }
        }
    }

    #[test]
    fn no_bytes_make_the_reader_panic(bytes in vec(prop_oneof![0..4_u8, any::<u8>()], 0..120)) {
        for format in [Format::V1, Format::V2] {
            if let Some(record) = format.decode(&bytes) {
                prop_assert!(Format::V2.decode(&Format::encode(&record)) == Some(record));
            }
        }
    }
}
