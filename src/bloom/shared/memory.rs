//! Shared filters in the memory store.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::{Answer, Bits, Generation, Request};
use crate::{Key, clock::Timestamp};

#[derive(Default)]
pub(crate) struct Filters {
    all: Mutex<HashMap<Key, Filter>>,
    #[cfg(test)]
    pub(crate) requests: std::sync::atomic::AtomicUsize,
}

#[derive(Default)]
struct Filter {
    live: Option<(Generation, Bits)>,
    next: Option<(Generation, Bits)>,
    deadline: Timestamp,
}

impl Filters {
    pub(super) fn run(&self, key: &Key, request: Request<'_>, now: Timestamp) -> Answer {
        #[cfg(test)]
        self.requests.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let mut filters = self.all.lock();
        filters.retain(|_, filter| filter.deadline > now);
        let filter = filters.entry(key.clone()).or_default();
        let mut answer = Answer::default();
        match request {
            Request::Status => {}
            Request::Check(item) => {
                let holder = filter.live.as_ref().filter(|(_, bits)| bits.contains(item));
                answer.generation = holder.map(|(generation, _)| *generation);
            }
            Request::Add(items) => {
                for (_, bits) in filter.generations() {
                    items.iter().for_each(|&item| bits.insert(item));
                }
            }
            Request::Begin { shape, deadline } => {
                if filter.next.as_ref().is_none_or(|(generation, _)| generation.shape != shape) {
                    let ids = filter.generations().map(|(generation, _)| generation.id + 1);
                    let id = ids.fold(now.as_millis() * 1000, u64::max);
                    filter.next = Some((Generation { id, shape }, Bits::new(shape)));
                    if filter.live.is_none() {
                        filter.deadline = deadline;
                    }
                }
                answer.generation = filter.next.as_ref().map(|(generation, _)| *generation);
            }
            Request::Upload { generation, offset, bits } => {
                if let Some((_, stored)) =
                    filter.generations().find(|(found, _)| *found == generation)
                {
                    stored.merge(offset, &bits);
                    answer.generation = Some(generation);
                }
            }
            Request::Finish { generation, deadline } => {
                if let Some(next) = filter.next.take_if(|(next, _)| *next == generation) {
                    (filter.live, filter.deadline) = (Some(next), deadline);
                }
            }
            Request::Discard => *filter = Filter::default(),
            Request::Download { offset, length } => {
                if let Some((generation, bits)) = &filter.live {
                    (answer.generation, answer.bits) =
                        (Some(*generation), bits.read(offset, length).into());
                }
            }
        }
        let live = filter.live.as_ref().map(|(generation, _)| *generation);
        Answer { live, deadline: filter.deadline, ..answer }
    }

    #[cfg(test)]
    pub(crate) fn lose_all_adds(&self) {
        for (generation, bits) in self.all.lock().values_mut().filter_map(|it| it.live.as_mut()) {
            *bits = Bits::new(generation.shape);
        }
    }
}

impl Filter {
    fn generations(&self) -> impl Iterator<Item = &(Generation, Bits)> {
        self.live.iter().chain(&self.next)
    }
}
