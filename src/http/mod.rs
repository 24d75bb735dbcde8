//! The two ports: the public one for buyers, and the admin one for the shop and its operators.

mod admin;
mod answer;
mod connection;
mod cors;
mod health;
mod openapi;
mod pages;
mod public;
mod purchase;
mod request;
mod room;
mod server;
pub mod stand_in;
mod watch;

pub use health::{Lifecycle, Phase};
pub use openapi::document as openapi_document;
pub use server::{Servers, bind};
