//! Connections and procedures against a real sshd.
#![cfg(test)]

mod connections;
mod logins;
mod procedures;
mod rig;
