//! Connections and procedures against a real sshd.
#![cfg(test)]

mod connections;
mod procedures;
mod rig;
