//! Three instances on one store, and the requests that clients send them.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Duration};

use axum::{Router, body::Body};
use http::{Request, StatusCode, header};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::time::sleep;
use tower::ServiceExt;

use super::{
    app::{self, Action, View},
    faults::{Fault, Faulty, Plan},
    promises::Promises,
};
use crate::{Event, EventKind, Sessions, Store, WhenFull};

/// The value of the session cookie, if the client has one.
pub(super) type Cookie = Option<String>;

pub(super) struct World {
    pub(super) instances: Vec<(Sessions, Router)>,
    /// An instance that no fault reaches.
    pub(super) observer: Sessions,
    pub(super) promises: Mutex<Promises>,
    plan: Arc<Mutex<Plan>>,
    events: Arc<Mutex<Vec<Event>>>,
}

#[derive(Debug)]
pub(super) struct Reply {
    pub(super) status: StatusCode,
    /// Empty if the cookie is removed.
    pub(super) set_cookie: Option<String>,
    pub(super) view: Option<View>,
}

impl Reply {
    pub(super) fn store_in(&self, cookie: &mut Cookie) {
        if let Some(value) = &self.set_cookie {
            *cookie = Some(value.clone()).filter(|value| !value.is_empty());
        }
    }
}

impl World {
    pub(super) fn new(max_per_user: usize, when_full: WhenFull) -> Self {
        let (store, plan) = (Store::memory(), Arc::<Mutex<Plan>>::default());
        let sessions = |store| {
            let builder = Sessions::builder(store).max_per_user(max_per_user).when_full(when_full);
            builder.record_events().build().unwrap()
        };
        let instance = |_| {
            let sessions = sessions(store.wrap(|inner| Faulty { inner, plan: plan.clone() }));
            (sessions.clone(), app::router(&sessions))
        };
        let (observer, events) = (sessions(store.clone()), Arc::<Mutex<Vec<Event>>>::default());
        let log = events.clone();
        let note = move |event| {
            log.lock().push(event);
            std::future::ready(Ok::<_, String>(()))
        };
        tokio::spawn(observer.handle_events(note, std::future::pending()));
        Self {
            instances: (0..3).map(instance).collect(),
            observer,
            promises: Mutex::default(),
            plan,
            events,
        }
    }

    /// Makes an operation fail. The next one is number 1.
    pub(super) fn plan_fault(&self, number: usize, fault: Fault) {
        let mut plan = self.plan.lock();
        let number = plan.operations + number;
        plan.faults.insert(number, fault);
    }

    /// Drops the faults that have not struck, and tells whether there were any.
    pub(super) fn heal(&self) -> bool {
        self.plan.lock().faults.drain().count() > 0
    }

    /// Sends a request, and drops it when it waits for the `patience`-th time.
    pub(super) async fn send(
        &self,
        instance: usize,
        cookie: &Cookie,
        action: Action,
        mut patience: usize,
    ) -> Option<Reply> {
        let mut request = Request::get(action.path());
        if let Some(cookie) = cookie {
            request = request.header(header::COOKIE, format!("__Host-session={cookie}"));
        }
        let sent = self.promises.lock().tick();
        let mut response =
            pin!(self.instances[instance].1.clone().oneshot(request.body(Body::empty()).unwrap()));
        let response = poll_fn(|cx| match response.as_mut().poll(cx) {
            Poll::Ready(Ok(response)) => Poll::Ready(Some(response)),
            Poll::Pending if patience <= 1 => Poll::Ready(None),
            Poll::Pending => {
                patience -= 1;
                Poll::Pending
            }
        });
        let (parts, body) = response.await?.into_parts();
        let set_cookie = parts.headers.get(header::SET_COOKIE).map(|field| {
            cookie::Cookie::parse(field.to_str().unwrap()).unwrap().value().to_owned()
        });
        let view = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).ok();
        let reply = Reply { status: parts.status, set_cookie, view };
        self.promises.lock().observe(sent, cookie, action, &reply);
        Some(reply)
    }

    /// A request that must succeed, and whose reply arrives.
    pub(super) async fn act(&self, cookie: &mut Cookie, action: Action) -> Reply {
        let reply = self.send(2, cookie, action, usize::MAX).await.unwrap();
        assert_eq!(reply.status, StatusCode::OK, "{action:?}");
        reply.store_in(cookie);
        reply
    }

    pub(super) async fn view(&self, cookie: &mut Cookie) -> View {
        self.act(cookie, Action::View).await.view.unwrap()
    }

    pub(super) async fn revoke_all(&self, instance: usize, user: &'static str) -> bool {
        let began = self.promises.lock().tick();
        let is_done = self.instances[instance].0.revoke_all(user).await.is_ok();
        if is_done {
            self.promises.lock().revoked(began, user);
        }
        is_done
    }

    /// Lets all work in the background finish.
    pub(super) async fn settle(&self) {
        sleep(Duration::from_secs(5)).await;
    }

    pub(super) fn events(&self, kind: impl Fn(EventKind) -> bool) -> Vec<Event> {
        self.events.lock().iter().filter(|event| kind(event.kind)).cloned().collect()
    }
}
