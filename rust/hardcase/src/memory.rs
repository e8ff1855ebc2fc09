//! Refusing work that cannot fit, since a failed allocation aborts the process.

use std::fmt::Display;

use sysinfo::System;

use crate::{Error, Result};

/// Asking the system costs about as much as touching a megabyte, so smaller jobs do not ask.
const ALWAYS_FITS: f64 = 128e6;

/// Fails if the process cannot take `bytes` more memory. The size is a float so that products cannot overflow.
///
/// ```
/// assert!(hardcase::require_memory("a small table", 1e6).is_ok());
/// assert!(hardcase::require_memory("all pairs of a billion rows", 8e18).is_err());
/// ```
pub fn require_memory(job: impl Display, bytes: f64) -> Result<()> {
    if bytes <= ALWAYS_FITS {
        return Ok(());
    }
    let mut system = System::new();
    system.refresh_memory();
    let free = system.available_memory() + system.free_swap();
    // A container's page cache counts as used but is given back on demand, so only resident memory is subtracted.
    let in_container = system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    let available = free.min(in_container.unwrap_or(u64::MAX)) as f64;
    if bytes <= available || !sysinfo::IS_SUPPORTED_SYSTEM {
        return Ok(());
    }
    Err(Error::Memory { job: job.to_string(), needed: bytes, available })
}
