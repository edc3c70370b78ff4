#![cfg(test)]

mod golden;
mod lifecycle;
mod properties;
mod world;
