//! Authentication and access control: identity providers, secrets, proxies, and what responses reveal.

mod privacy;
mod providers;
mod proxies;
mod secrets;
