#![cfg(test)]

mod addons;
mod adoption;
mod any_input;
mod compatibility;
mod errors;
mod files;
mod managed;
mod manual;
mod sample;
mod schema;
mod services;
mod structure;
mod updates;
mod warnings;
