//! The manager on real MongoDB and NATS, driven as the operator and the workers drive it.
#![cfg(test)]

mod access;
mod autoscalers;
mod backoff;
mod backups;
mod bundles;
mod consent;
mod crew;
mod etcd_snapshots;
mod formats;
mod gate;
mod handover;
mod health_checks;
mod leases;
mod loss;
mod migration;
mod moments;
mod operator;
mod outputs;
mod overload;
mod renewals;
mod replica;
mod results;
mod rewinds;
mod rig;
mod sample;
mod secrets;
mod storage;
mod stored;
mod submissions;
mod watch;
