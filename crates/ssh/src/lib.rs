//! Runs procedures on a host over one SSH connection.

mod command;
mod connection;
mod inputs;
pub mod openssh;
mod procedure;
mod reuse;
mod step;
mod transfer;
mod tunnel;

pub use connection::Host;
pub use inputs::Record;
pub use procedure::{Facts, Procedure};
pub use reuse::{Connections, REUSED_FOR};
pub use step::{CONFIRM_OWNER, Step};
pub use tunnel::Tunnel;
