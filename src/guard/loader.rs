//! Keeps a replica's blocklist in step with MySQL. While MySQL is away, the last copy stays in force.

use std::{
    convert::Infallible,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use tokio::time::Instant;

use super::{Blocklist, Guard};
use crate::{cache::Rounds, model::Unavailable, mysql::Mysql};

const LOOK_EVERY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Loader {
    rounds: Rounds,
    loaded: AtomicBool,
}

impl Guard {
    /// Runs until it is dropped.
    pub async fn follow_blocklist(&self, mysql: &Mysql) -> Infallible {
        let mut revision = None;
        loop {
            // A failure is logged where it arises, and the next round tries again.
            let _ = self.loader.rounds.run(self.load_blocklist(mysql, &mut revision)).await;
            self.loader.rounds.rest(Instant::now() + LOOK_EVERY).await;
        }
    }

    /// Waits for a fresh look at the blocklist, and says whether it has ever been loaded.
    pub async fn reread_blocklist(&self) -> bool {
        self.loader.rounds.fresh().await;
        self.loader.loaded.load(Relaxed)
    }

    async fn load_blocklist(&self, mysql: &Mysql, seen: &mut Option<u64>) -> Result<(), Unavailable> {
        let revision = Some(mysql.blocklist_revision().await?);
        if *seen != revision {
            self.blocklist.store(Blocklist::new(mysql.all_blocked().await?).into());
            self.loader.loaded.store(true, Relaxed);
            *seen = revision;
        }
        Ok(())
    }
}
