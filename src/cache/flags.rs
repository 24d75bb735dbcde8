//! The sold-out flags, named as their messages are: `<sale>/<item>`. A flag that is not renewed runs out by itself.

use std::time::{Duration, Instant};

use moka::{Expiry, sync::Cache};

/// It has no capacity, at which moka could turn an insert away: there is one flag at most for each item on sale.
#[derive(Clone)]
pub struct Flags(Cache<Box<str>, Instant, foldhash::fast::RandomState>);

struct Until;

impl Expiry<Box<str>, Instant> for Until {
    fn expire_after_create(&self, _: &Box<str>, until: &Instant, now: Instant) -> Option<Duration> {
        Some(until.saturating_duration_since(now))
    }

    fn expire_after_update(
        &self,
        name: &Box<str>,
        until: &Instant,
        now: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        self.expire_after_create(name, until, now)
    }
}

impl Flags {
    pub fn new() -> Self {
        Self(Cache::builder().expire_after(Until).build_with_hasher(Default::default()))
    }

    /// Not `get`, which writes to a channel that all cores share.
    pub fn is_set(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn set(&self, name: &str, until: Instant) {
        self.0.insert(name.into(), until);
    }

    pub fn clear(&self, name: &str) {
        self.0.invalidate(name);
    }
}
