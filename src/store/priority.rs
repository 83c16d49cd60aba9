//! Telling work that a request waits for from work that nothing waits for.

tokio::task_local! {
    static BACKGROUND: ();
}

/// Runs `work`, such as a watcher's poll or a worker's upkeep, so that its operations have a queue
/// of their own and a smaller share of a busy connection. They then cannot crowd out requests.
pub(crate) fn in_background<F: Future>(work: F) -> impl Future<Output = F::Output> {
    BACKGROUND.scope((), work)
}

pub(super) fn is_background() -> bool {
    BACKGROUND.try_with(|()| ()).is_ok()
}
