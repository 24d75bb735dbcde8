//! Doorbuster sells scarce stock to a crowd: exactly, across replicas, on Redis and MySQL.

pub mod app;
pub mod cache;
pub mod cli;
pub mod client;
pub mod config;
pub mod guard;
pub mod http;
pub mod model;
pub mod mysql;
pub mod redis;
pub mod room;
pub mod sandbox;
pub mod shop;
pub mod sync;
pub mod telemetry;
pub mod workers;
