//! Slips, outages and odd hosts lose no data.

pub mod consent;
pub mod input;
pub mod nodes;
pub mod outage;
pub mod snapshots;
pub mod state;
