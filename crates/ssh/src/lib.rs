//! Runs procedures on a host over one SSH connection.

mod command;
mod connection;
pub mod openssh;
mod procedure;
mod reuse;
mod transfer;
mod tunnel;

pub use connection::Host;
pub use procedure::{CONFIRM_OWNER, Facts, Procedure, Step};
pub use reuse::{Connections, REUSED_FOR};
pub use tunnel::Tunnel;
