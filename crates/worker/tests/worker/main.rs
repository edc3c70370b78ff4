//! The worker loop on real NATS, between a scripted manager and a scripted handler.
#![cfg(test)]

mod git;
mod handler;
mod manager;
mod reports;
mod rig;
mod slots;
mod stopping;
