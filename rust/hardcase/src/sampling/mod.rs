//! Resampling for rare classes.
