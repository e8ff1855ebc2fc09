//! Forests and boosting.
