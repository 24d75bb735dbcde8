//! Damage to one test's keys on a Redis that others share. No connection notices, so only the product's checks can.

use super::*;

const NO_RECONCILE_MS: u32 = 600_000;

/// The keeper still compares the counts when it starts and after an error, but not by the clock.
pub fn rarely_reconciling(settings: Settings) -> Settings {
    settings.set("sync.reconcile_ms", NO_RECONCILE_MS)
}

/// A copy of a sale's keys, without its keeper's lock.
pub struct Backup<'a> {
    stores: &'a Stores,
    pattern: String,
}

impl Stores {
    /// `name` is `state`, `buyers`, `winners`, `queue`, `keeper` or `item:<id>`.
    pub fn key(&self, sale: &str, name: &str) -> String {
        format!("{}:{{{sale}}}:{name}", self.prefix)
    }

    pub async fn back_up(&self, sale: &str) -> Backup<'_> {
        let backup = Backup { stores: self, pattern: self.key(sale, "[^k]*") };
        backup
            .run("for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('COPY', key, '~' .. key) end")
            .await;
        backup
    }

    /// The sale's epoch in MySQL, which every rebuild raises.
    pub async fn epoch(&self, sale: &str) -> i64 {
        self.count(&format!("SELECT epoch FROM sale_states WHERE sale_id = '{sale}'")).await
    }
}

impl Backup<'_> {
    /// Rewinds the sale in one instant.
    pub async fn restore(&self) {
        self.run(
            "for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end \
             for _, key in ipairs(redis.call('KEYS', '~' .. ARGV[1])) do redis.call('RENAME', key, key:sub(2)) end",
        )
        .await;
    }

    async fn run(&self, script: &str) {
        self.stores.redis(&["EVAL", script, "0", &self.pattern]).await;
    }
}

impl Api {
    /// How often this replica has rebuilt a sale for this cause.
    pub async fn rebuilds(&self, cause: &str) -> f64 {
        self.metric(&format!("doorbuster_rebuilds_total{{cause=\"{cause}\"}}")).await
    }
}
