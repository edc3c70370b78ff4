//! What nodes download, and where a mirror has it.

mod binaries;
mod charts;
mod images;
mod logins;
mod overrides;
pub mod packages;

pub use binaries::{Architecture, Binary, Download};
pub use charts::Chart;
pub use images::{Image, Images, KUBERNETES_REGISTRY};
pub use logins::Logins;
pub use overrides::{Location, Overrides};
