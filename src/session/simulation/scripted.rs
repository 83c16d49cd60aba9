//! Small cases, each under every single disturbance.

use std::time::Duration;

use futures_util::future::join;
use http::StatusCode;
use tokio::time::sleep;

use super::{
    app::{self, Action, Via},
    faults::Fault,
    simulate,
    world::{Cookie, Reply, World},
};
use crate::{EventKind, WhenFull};

const PATIENT: usize = usize::MAX;
const LOGIN: Action = Action::Login("ada", Via::Native);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Disturbance {
    Fail(usize, Fault),
    /// The request is dropped when it waits for this time.
    Cancel(usize),
    LoseReply,
}

impl Disturbance {
    fn came_too_late(self, is_answered: bool) -> bool {
        matches!(self, Self::Cancel(_)) && is_answered
    }
}

/// Runs `case` under each disturbance, until one comes too late to strike, as `case` tells.
fn under_each_disturbance(what: &dyn std::fmt::Debug, case: impl AsyncFn(Disturbance) -> bool) {
    let run = |disturbance| {
        // The test harness shows this only for a case that fails.
        println!("{what:?} under {disturbance:?}");
        simulate(case(disturbance))
    };
    run(Disturbance::LoseReply);
    let cancels = (1..).take_while(|&wait| run(Disturbance::Cancel(wait))).count();
    for fault in Fault::ALL {
        let faults = (1..).take_while(|&number| run(Disturbance::Fail(number, fault))).count();
        assert!(cancels > 0 && faults > 0, "nothing was disturbed");
    }
}

/// Gives the reply, if one arrives, and whether the request was answered at all.
async fn disturbed(
    world: &World,
    cookie: &mut Cookie,
    action: Action,
    how: Disturbance,
) -> (Option<Reply>, bool) {
    let patience = if let Disturbance::Cancel(wait) = how { wait } else { PATIENT };
    if let Disturbance::Fail(number, fault) = how {
        world.plan_fault(number, fault);
    }
    let reply = world.send(0, cookie, action, patience).await;
    let is_answered = reply.is_some();
    let reply = reply.filter(|_| how != Disturbance::LoseReply);
    reply.iter().for_each(|reply| reply.store_in(cookie));
    (reply, is_answered)
}

/// Waits for the background, and tells whether the disturbance has struck.
async fn has_struck(world: &World, how: Disturbance, is_answered: bool) -> bool {
    world.settle().await;
    !world.heal() && !how.came_too_late(is_answered)
}

fn is_ok(reply: &Option<Reply>) -> bool {
    reply.as_ref().is_some_and(|reply| reply.status == StatusCode::OK)
}

/// Who the browser is before it signs in as Ada.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Start {
    Nobody,
    Visitor,
    Member(&'static str),
}

async fn browser(world: &World, start: Start, via: Via) -> Cookie {
    let mut cookie = None;
    if let Start::Member(user) = start {
        world.act(&mut cookie, Action::Login(user, via)).await;
    }
    if start != Start::Nobody {
        world.act(&mut cookie, Action::Add(1)).await;
    }
    world.settle().await;
    cookie
}

fn sign_ins(world: &World) -> usize {
    world.events(|kind| kind == EventKind::SignedIn).len()
}

fn a_login_succeeds_or_changes_nothing(via: Via, start: Start) {
    for when_full in [WhenFull::EvictOldest, WhenFull::RefuseNewest] {
        // Under eviction the login takes the place of another device. Otherwise it gets the last one.
        let evicts = when_full == WhenFull::EvictOldest && start != Start::Member("ada");
        under_each_disturbance(&(via, start, when_full), async |how| {
            let world = World::new(if evicts { 1 } else { 2 }, when_full);
            let mut other = browser(&world, Start::Member("ada"), Via::Native).await;
            let mut cookie = browser(&world, start, via).await;
            let (before, events) = (world.view(&mut cookie).await, world.events(|_| true).len());
            let earlier_sign_ins = sign_ins(&world);

            let login = Action::Login("ada", via);
            let (reply, is_answered) = disturbed(&world, &mut cookie, login, how).await;
            let has_struck = has_struck(&world, how, is_answered).await;
            if !is_ok(&reply) && how != Disturbance::LoseReply {
                // Past the minute for which a login is pending.
                sleep(Duration::from_secs(61)).await;
                assert_eq!(world.view(&mut cookie).await, before);
                assert_eq!(world.view(&mut other).await.user.as_deref(), Some("ada"));
                assert_eq!(world.events(|_| true).len(), events);
            }
            if !is_ok(&reply) {
                world.act(&mut cookie, login).await;
            }

            let after = world.view(&mut cookie).await;
            let keeps_cart = matches!(start, Start::Visitor | Start::Member("ada"));
            assert_eq!(
                (after.user.as_deref(), after.cart.len()),
                (Some("ada"), usize::from(keeps_cart))
            );
            world.settle().await;
            let listed = world.observer.list("ada").await.unwrap();
            assert_eq!(listed.len(), if evicts { 1 } else { 2 });
            assert_eq!(listed.last().map(|device| device.id), after.device);
            assert_eq!(world.view(&mut other).await.user.is_none(), evicts);
            assert!(sign_ins(&world) > earlier_sign_ins);
            has_struck
        });
    }
}

#[test]
fn a_first_login_succeeds_or_changes_nothing() {
    for via in [Via::Native, Via::AxumLogin] {
        a_login_succeeds_or_changes_nothing(via, Start::Nobody);
        a_login_succeeds_or_changes_nothing(via, Start::Visitor);
    }
}

#[test]
fn a_login_over_another_succeeds_or_changes_nothing() {
    a_login_succeeds_or_changes_nothing(Via::Native, Start::Member("ada"));
    for via in [Via::Native, Via::AxumLogin] {
        a_login_succeeds_or_changes_nothing(via, Start::Member("bob"));
    }
}

#[test]
fn a_login_that_is_repeated_at_once_succeeds() {
    for (via, start) in [Via::Native, Via::Tower, Via::AxumLogin]
        .into_iter()
        .flat_map(|via| [Start::Visitor, Start::Member("bob")].map(|start| (via, start)))
    {
        if (via, start) == (Via::Tower, Start::Member("bob")) {
            continue;
        }
        under_each_disturbance(&(via, start), async |how| {
            let world = World::new(1, WhenFull::RefuseNewest);
            let (mut cookie, login) =
                (browser(&world, start, via).await, Action::Login("ada", via));
            let (reply, is_answered) = disturbed(&world, &mut cookie, login, how).await;
            let has_struck = !world.heal() && !how.came_too_late(is_answered);
            if !is_ok(&reply) {
                world.act(&mut cookie, login).await;
            }
            // What the first attempt left to do in the background must not spoil the second.
            world.settle().await;
            let view = world.view(&mut cookie).await;
            assert_eq!(
                if via == Via::Tower { view.secret } else { view.user }.as_deref(),
                Some("ada")
            );
            assert!(via == Via::Tower || (view.cart == [1]) == (start == Start::Visitor));
            assert_eq!(
                world.observer.list("ada").await.unwrap().len(),
                usize::from(via != Via::Tower)
            );
            has_struck
        });
    }
}

#[test]
fn a_double_click_signs_in_whichever_reply_is_kept() {
    let cases = [
        (Via::Native, Start::Visitor),
        (Via::Native, Start::Member("ada")),
        (Via::Native, Start::Member("bob")),
        (Via::Tower, Start::Visitor),
        (Via::AxumLogin, Start::Visitor),
        (Via::AxumLogin, Start::Member("bob")),
    ];
    let patiences = [1, 2, 3, 4, PATIENT];
    for ((via, start), gap) in
        cases.into_iter().flat_map(|case| (0..14).map(move |gap| (case, gap)))
    {
        for (patience, kept) in
            patiences.into_iter().map(|patience| (patience, 1)).chain([(PATIENT, 0)])
        {
            println!(
                "{via:?} from {start:?}, {gap} ms apart, patience {patience}, reply {kept} kept"
            );
            simulate(async {
                let world = World::new(1, WhenFull::RefuseNewest);
                let (mut cookie, login) =
                    (browser(&world, start, via).await, Action::Login("ada", via));
                let second = async {
                    sleep(Duration::from_millis(gap)).await;
                    world.send(1, &cookie, login, PATIENT).await
                };
                let replies =
                    <[_; 2]>::from(join(world.send(0, &cookie, login, patience), second).await);
                // The other reply may have been followed before this one came.
                if let Some(other) = replies[1 - kept].as_ref().filter(|_| gap % 2 == 0) {
                    world.view(&mut other.set_cookie.clone()).await;
                }
                assert!(is_ok(&replies[kept]), "{replies:?}");
                replies[kept].as_ref().unwrap().store_in(&mut cookie);
                world.settle().await;

                let view = world.view(&mut cookie).await;
                assert_eq!(
                    if via == Via::Tower { view.secret } else { view.user }.as_deref(),
                    Some("ada")
                );
                assert!(via == Via::Tower || (view.cart == [1]) == (start != Start::Member("bob")));
                assert_eq!(
                    world.observer.list("ada").await.unwrap().len(),
                    usize::from(via != Via::Tower)
                );
            });
        }
    }
}

#[test]
fn a_new_id_arrives_or_the_old_one_goes_on() {
    let cases = [
        (Action::Cycle, Start::Visitor),
        (Action::Cycle, Start::Member("ada")),
        (Action::Reauthenticate, Start::Member("ada")),
    ];
    for (action, start) in cases {
        under_each_disturbance(&(action, start), async |how| {
            let world = World::new(1, WhenFull::RefuseNewest);
            let mut cookie = browser(&world, start, Via::Native).await;
            let before = world.view(&mut cookie).await;
            let (reply, is_answered) = disturbed(&world, &mut cookie, action, how).await;
            let has_struck = has_struck(&world, how, is_answered).await;
            // `cycle_id` shuts the old id out at once, so it cannot outlast a lost reply.
            if (action, how) != (Action::Cycle, Disturbance::LoseReply) {
                assert_eq!(world.view(&mut cookie).await, before, "{reply:?}");
            }
            has_struck
        });
    }
}

#[test]
fn a_logout_is_final_and_can_be_repeated_and_followed_by_a_login() {
    under_each_disturbance(&"logout", async |how| {
        let world = World::new(1, WhenFull::RefuseNewest);
        let mut cookie = browser(&world, Start::Member("ada"), Via::Native).await;
        let (mut stolen, device) = (cookie.clone(), world.view(&mut cookie).await.device.unwrap());
        let (reply, is_answered) = disturbed(&world, &mut cookie, Action::Logout, how).await;
        let has_struck = has_struck(&world, how, is_answered).await;
        if !is_ok(&reply) {
            world.act(&mut cookie, Action::Logout).await;
        }
        world.promises.lock().logged_out(device);
        assert_eq!((&cookie, world.view(&mut stolen).await.device), (&None, None));
        world.act(&mut stolen, LOGIN).await;

        sleep(Duration::from_secs(31 * 60)).await;
        let ends = world.events(|kind| matches!(kind, EventKind::Ended(_)));
        let reasons: Vec<_> =
            ends.iter().filter(|end| end.device == device).map(|end| end.kind).collect();
        assert!(
            !reasons.is_empty()
                && reasons.iter().all(|end| *end == EventKind::Ended(crate::EndReason::LoggedOut)),
            "{reasons:?}"
        );
        has_struck
    });
}

#[test]
fn revoke_all_outruns_every_rotation() {
    for (action, gap) in [Action::Cycle, Action::Reauthenticate, Action::Add(2)]
        .into_iter()
        .flat_map(|action| (0..8).map(move |gap| (action, gap)))
    {
        for (fault, number) in
            Fault::ALL.into_iter().flat_map(|fault| (1..=8).map(move |number| (fault, number)))
        {
            println!("{action:?} {gap} ms before the revocation, with {fault:?} at {number}");
            simulate(async {
                let world = World::new(2, WhenFull::EvictOldest);
                let cookie = browser(&world, Start::Member("ada"), Via::Native).await;
                world.plan_fault(number, fault);
                let revoke = async {
                    sleep(Duration::from_millis(gap)).await;
                    while !world.revoke_all(1, "ada").await {}
                };
                join(world.send(0, &cookie, action, PATIENT), revoke).await;
                world.heal();
                let all = world.promises.lock().all_cookies();
                for mut cookie in all {
                    assert_eq!(world.view(&mut cookie).await.user, None);
                }
            });
        }
    }
}

#[test]
fn a_failed_login_does_not_push_out_one_whose_id_is_not_used_yet() {
    under_each_disturbance(&"login", async |how| {
        let world = World::new(1, WhenFull::EvictOldest);
        let (mut first, mut second) = (None, None);
        world.act(&mut first, LOGIN).await;
        world.settle().await;
        let (reply, is_answered) = disturbed(&world, &mut second, LOGIN, how).await;
        let has_struck = has_struck(&world, how, is_answered).await;
        if !is_ok(&reply) && how != Disturbance::LoseReply {
            assert!(world.view(&mut first).await.user.is_some());
        }
        has_struck
    });
}

#[test]
fn a_change_of_user_that_is_taken_back_escapes_no_revocation() {
    for (patience, gap, by_test) in
        (1..10).flat_map(|patience| (0..14).map(move |gap| (patience, gap, gap % 2 == 0)))
    {
        println!("patience {patience}, {gap} ms before the revocation");
        simulate(async {
            let world = World::new(2, WhenFull::EvictOldest);
            let mut cookie = browser(&world, Start::Member("ada"), Via::Native).await;
            // An index of this age is taken to be complete.
            for _ in 0..2 {
                sleep(Duration::from_secs(40)).await;
                world.view(&mut cookie).await;
            }
            world.settle().await;
            world.view(&mut cookie).await;
            let revoke = async {
                sleep(Duration::from_millis(gap)).await;
                match by_test {
                    true => {
                        world.observer.revoke_where(|session| session.user() == Some("ada")).await
                    }
                    false => world.observer.revoke_all("ada").await,
                }
            };
            let (_, revoked) =
                join(world.send(0, &cookie, Action::Login("bob", Via::Native), patience), revoke)
                    .await;
            revoked.unwrap();
            world.settle().await;
            assert_eq!(world.view(&mut cookie).await.user, None);
        });
    }
}

#[test]
fn a_connection_loses_no_update_to_a_rotation() {
    under_each_disturbance(&"rotation", async |how| {
        let world = World::new(1, WhenFull::EvictOldest);
        let mut cookie = browser(&world, Start::Member("ada"), Via::Native).await;
        let connection =
            world.instances[1].0.open(cookie.as_ref().unwrap()).await.unwrap().unwrap();
        let updates = async {
            let mut acknowledged = vec![1];
            for item in 2..6 {
                acknowledged.extend(app::add(&connection, item).await.ok().map(|()| item));
            }
            acknowledged
        };
        let (acknowledged, (_, is_answered)) =
            join(updates, disturbed(&world, &mut cookie, Action::Cycle, how)).await;
        let has_struck = has_struck(&world, how, is_answered).await;
        let stored: Vec<u32> = connection.get("cart").await.unwrap().unwrap();
        assert!(
            acknowledged.len() >= 4 && acknowledged.iter().all(|item| stored.contains(item)),
            "{stored:?}"
        );
        has_struck
    });
}
