//! The thread pools that this crate owns.
//!
//! Rayon's global pool hangs after `fork`, and so can any lock that another thread held at that moment. Each calling
//! thread therefore keeps a pool of its own, stamped with the process that made it.

use std::cell::Cell;
use std::{env, io, process, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Result;

struct Owned {
    process: u32,
    pool: Option<ThreadPool>,
}

impl Drop for Owned {
    fn drop(&mut self) {
        if self.process != process::id() {
            // Its threads did not survive the fork, and waking them would take their locks.
            std::mem::forget(self.pool.take());
        }
    }
}

thread_local! {
    static POOL: Cell<Option<Owned>> = const { Cell::new(None) };
}

/// Runs `job` with a live pool of `workers` threads.
pub(crate) fn with_pool<R>(workers: usize, job: impl FnOnce(&ThreadPool) -> R) -> Result<R> {
    let process = process::id();
    let kept = POOL.take().filter(|owned| owned.process == process).and_then(|mut owned| owned.pool.take());
    let pool = match kept.filter(|pool| pool.current_num_threads() == workers) {
        Some(pool) => pool,
        None => {
            let builder = ThreadPoolBuilder::new().num_threads(workers).thread_name(|i| format!("hardcase-{i}"));
            builder.build().map_err(io::Error::other)?
        }
    };
    let result = job(&pool);
    POOL.set(Some(Owned { process, pool: Some(pool) }));
    Ok(result)
}

/// The cores that this process may use, capped by `OMP_NUM_THREADS`.
pub(crate) fn default_threads() -> usize {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    // OpenMP allows a list, one count for each level of nesting.
    let cap = env::var("OMP_NUM_THREADS").ok().and_then(|text| text.split(',').next()?.trim().parse().ok());
    cap.filter(|&cap| cap > 0).map_or(cores, |cap| cores.min(cap))
}
