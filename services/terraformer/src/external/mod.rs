//! Users' own templates, rendered as Claudie renders them.

mod data;
mod dns;
mod groups;
mod templates;

pub use dns::{dns_root, hostname};
pub use groups::Groups;
pub use templates::{Checkout, Templates};
