//! The pages of the manual that have Rust examples, which `cargo test` runs as this crate's documentation.

#![cfg(doctest)]

#[doc = include_str!("../../docs/guide/model-files.md")]
struct ModelFiles;

#[doc = include_str!("../../docs/guide/rust.md")]
struct Embedding;
