//! The vectorised exponential.
