//! Threads, cancelling and progress.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use crate::{Error, Result, pool};

const POLL_EVERY: Duration = Duration::from_millis(50);
const MOST_THREADS: usize = 512;

/// How far the current stage of a job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// What is being done, such as `"neighbours"`.
    pub stage: &'static str,
    /// Steps finished.
    pub done: u64,
    /// Steps in all, or 0 where that is unknown.
    pub total: u64,
}

struct Observer<'a> {
    thread: ThreadId,
    last_call: Mutex<Instant>,
    call: Box<dyn Fn(Progress) -> ControlFlow<()> + Send + Sync + 'a>,
}

/// How a job runs: on how many threads, and who watches it. No result depends on either.
///
/// The default uses the cores that the process may use, capped by `OMP_NUM_THREADS`.
///
/// ```
/// use std::ops::ControlFlow;
/// use std::time::{Duration, Instant};
///
/// let deadline = Instant::now() + Duration::from_secs(60);
/// let ctx = hardcase::Context::with_threads(2).observe(|progress| {
///     println!("{}: {} of {}", progress.stage, progress.done, progress.total);
///     if Instant::now() < deadline { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
/// });
/// assert_eq!(ctx.threads(), 2);
/// ```
#[derive(Default)]
pub struct Context<'a> {
    threads: OnceLock<usize>,
    observer: Option<Observer<'a>>,
    cancelled: AtomicBool,
    in_parallel: AtomicBool,
    is_unreported: AtomicBool,
    stage: Mutex<(&'static str, u64)>,
    done: AtomicU64,
}

impl<'a> Context<'a> {
    /// A context with this many threads, the calling one included.
    pub fn with_threads(threads: usize) -> Self {
        Self { threads: threads.clamp(1, MOST_THREADS).into(), ..Self::default() }
    }

    /// Has `observer` called about every 50 ms while a job runs, always on the thread that calls this method.
    /// Once it returns `Break`, every job on this context ends with [`Error::Cancelled`].
    pub fn observe(self, observer: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'a) -> Self {
        let (thread, last_call) = (thread::current().id(), Mutex::new(Instant::now()));
        Self { observer: Some(Observer { thread, last_call, call: Box::new(observer) }), ..self }
    }

    /// The number of threads.
    pub fn threads(&self) -> usize {
        *self.threads.get_or_init(pool::default_threads)
    }

    /// Where the latest job stands.
    pub fn progress(&self) -> Progress {
        let (stage, total) = *lock(&self.stage);
        Progress { stage, done: self.done.load(Relaxed), total }
    }

    /// Starts a stage of `total` steps, 0 if unknown.
    pub(crate) fn begin(&self, stage: &'static str, total: usize) {
        if !self.is_unreported.load(Relaxed) {
            *lock(&self.stage) = (stage, total as u64);
            self.done.store(0, Relaxed);
        }
    }

    /// Counts finished steps of the current stage.
    pub(crate) fn advance(&self, steps: usize) {
        if !self.is_unreported.load(Relaxed) {
            self.done.fetch_add(steps as u64, Relaxed);
        }
    }

    /// Runs jobs as a part of the current stage, hiding their own.
    pub(crate) fn unreported<T>(&self, jobs: impl FnOnce() -> T) -> T {
        let before = self.is_unreported.swap(true, Relaxed);
        let result = jobs();
        self.is_unreported.store(before, Relaxed);
        result
    }

    /// Fails once cancelled. It costs about 40 ns, and long loops on any thread call it every few milliseconds.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(observer) = self.observer.as_ref().filter(|observer| observer.thread == thread::current().id()) {
            let mut last_call = lock(&observer.last_call);
            if last_call.elapsed() >= POLL_EVERY && !self.cancelled.load(Relaxed) {
                self.cancelled.store((observer.call)(self.progress()).is_break(), Relaxed);
                *last_call = Instant::now();
            }
        }
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// `items`, cut short once cancelled, for a long serial pass of small steps. Call [`Self::check`] after it.
    pub(crate) fn until_cancelled<T>(&self, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        let steps = items.into_iter().enumerate();
        steps.take_while(|(step, _)| step % 1024 != 1023 || self.check().is_ok()).map(|(_, item)| item)
    }

    /// Runs `work` on every item, with one `scratch` value for each thread. Items start in order, and the error of
    /// the earliest failing one is returned.
    ///
    /// A single item runs on the calling thread, so items of 50 µs or more keep small jobs out of the pool. A call
    /// from inside a parallel call runs serially.
    pub(crate) fn for_each_with<I, S>(
        &self,
        items: I,
        scratch: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, I::Item) -> Result<()> + Sync,
    ) -> Result<()>
    where
        I: IntoIterator<IntoIter: Send>,
    {
        let items = items.into_iter();
        let most = items.size_hint().1.unwrap_or(usize::MAX);
        let queue = Mutex::new(Some(items.enumerate()));
        let failure = Mutex::new(None::<(usize, Error)>);
        let next = || lock(&queue).as_mut()?.next();
        self.run_on_threads(most, &|| {
            let mut state = None;
            while let Some((position, item)) = next() {
                if let Err(error) = self.check().and_then(|()| work(state.get_or_insert_with(&scratch), item)) {
                    *lock(&queue) = None;
                    let mut failure = lock(&failure);
                    if failure.as_ref().is_none_or(|(earliest, _)| position < *earliest) {
                        *failure = Some((position, error));
                    }
                }
            }
        })?;
        lock(&failure).take().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// [`Self::for_each_with`] without scratch.
    pub(crate) fn for_each<I>(&self, items: I, work: impl Fn(I::Item) -> Result<()> + Sync) -> Result<()>
    where
        I: IntoIterator<IntoIter: Send>,
    {
        self.for_each_with(items, || (), |(), item| work(item))
    }

    /// [`Self::for_each`], keeping the results in the items' order.
    pub(crate) fn map<I, T: Send>(&self, items: I, work: impl Fn(I::Item) -> Result<T> + Sync) -> Result<Vec<T>>
    where
        I: IntoIterator<IntoIter: ExactSizeIterator + Send>,
    {
        let items = items.into_iter();
        let mut results: Vec<Option<T>> = (0..items.len()).map(|_| None).collect();
        self.for_each(items.zip(&mut results), |(item, slot)| work(item).map(|result| *slot = Some(result)))?;
        Ok(results.into_iter().flatten().collect())
    }

    fn run_on_threads(&self, most: usize, worker: &(dyn Fn() + Sync)) -> Result<()> {
        if most <= 1 || self.threads() == 1 || self.in_parallel.swap(true, Acquire) {
            worker();
            return Ok(());
        }
        let ran = pool::with_pool(self.threads() - 1, |pool| {
            pool.in_place_scope(|scope| {
                let (running, all_ended) = mpsc::channel::<()>();
                for _ in 1..self.threads().min(most) {
                    let running = running.clone();
                    scope.spawn(move |_| {
                        worker();
                        drop(running);
                    });
                }
                drop(running);
                worker();
                // The observer can only run here, so keep serving it while the last items finish elsewhere.
                while all_ended.recv_timeout(POLL_EVERY) == Err(RecvTimeoutError::Timeout) {
                    let _ = self.check();
                }
            })
        });
        self.in_parallel.store(false, Release);
        ran
    }
}

/// Locks, ignoring poison: the panic that caused it is already on its way to the caller.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_their_order_when_calls_nest() {
        let ctx = Context::with_threads(3);
        let sums = ctx.map(0..50, |i| Ok(ctx.map(0..i, Ok)?.iter().sum::<usize>())).unwrap();
        assert_eq!(sums, (0..50).map(|i| (0..i).sum()).collect::<Vec<usize>>());
    }

    #[test]
    fn the_earliest_error_wins() {
        for threads in 1..5 {
            let work = |i| crate::error::ensure(i < 17, "i", "small", i);
            let error = Context::with_threads(threads).for_each(0..1000, work).unwrap_err();
            assert_eq!(error.to_string(), "i must be small; got 17");
        }
    }

    #[test]
    fn a_serial_pass_is_whole_unless_cancelled() {
        assert!(Context::default().until_cancelled(0..5000).eq(0..5000));
        let ctx = Context::default().observe(|_| ControlFlow::Break(()));
        assert!(ctx.until_cancelled(0_u64..).count() >= 1023);
        assert!(matches!(ctx.check(), Err(Error::Cancelled)));
    }

    #[test]
    fn one_item_stays_on_the_calling_thread() {
        let ran_on = Context::with_threads(4).map([()], |()| Ok(thread::current().id())).unwrap();
        assert_eq!(ran_on, [thread::current().id()]);
    }

    #[test]
    fn the_observer_cancels_work_that_only_other_threads_still_do() {
        let caller = thread::current().id();
        let ctx = Context::with_threads(2).observe(|_| {
            assert_eq!(thread::current().id(), caller);
            ControlFlow::Break(())
        });
        let both_started = std::sync::Barrier::new(2);
        let result = ctx.for_each(0..2, |_| {
            both_started.wait();
            while thread::current().id() != caller {
                ctx.check()?;
            }
            Ok(())
        });
        assert!(matches!(result, Err(Error::Cancelled)));
    }
}
