//! Runs procedures on a host over one SSH connection.

mod connection;
mod procedure;
mod tunnel;

pub use connection::Host;
pub use procedure::{CONFIRM_OWNER, Facts, Procedure, Step};
pub use tunnel::Tunnel;
