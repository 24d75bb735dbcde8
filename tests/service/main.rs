//! The service's tests: real `doorbuster serve` processes on real stores, a module for each topic.

mod outside_edits;
mod rebuild;
mod safeguards;
mod browser;
mod pages;
mod entrance;
mod login;
mod passes;
mod room;
mod cli;
mod demo;
mod doctor;
mod rehearse;
mod mysql_outages;
mod redis_outages;
mod sandbox;
mod store_access;
pub mod support;
mod topologies;
mod deploy;
mod stopping;
mod telemetry;
