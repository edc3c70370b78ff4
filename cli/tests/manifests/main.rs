//! The chart, the Kustomize tree, `.env` and the code must agree. Nothing here needs a cluster.
#![cfg(test)]

mod generated;
mod options;
mod render;
mod scalars;
mod security;
mod settings;
