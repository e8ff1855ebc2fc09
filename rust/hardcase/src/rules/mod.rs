//! Rule learners.
