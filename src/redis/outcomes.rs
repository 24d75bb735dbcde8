//! The whole fleet's purchases by outcome, for the console. They are for watching, and nothing rebuilds them.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    Redis,
    script::{pack, script},
};
use crate::model::Unavailable;

/// What this replica has answered since its last report. Numbers start at 1.
#[derive(Default, Serialize)]
pub struct OutcomeReport {
    pub number: u64,
    pub counts: BTreeMap<&'static str, u64>,
}

impl Redis {
    /// A report whose number has been seen changes nothing. Gives the totals.
    pub async fn add_outcomes(&self, report: &OutcomeReport) -> Result<BTreeMap<String, u64>, Unavailable> {
        let keys = self.0.keys.outcomes(&self.0.origin);
        let totals: Vec<(String, u64)> = self.run(script!("outcomes", "allow-oom"), keys, [pack(report)]).await?;
        Ok(totals.into_iter().collect())
    }

    pub async fn outcomes(&self) -> Result<BTreeMap<String, u64>, Unavailable> {
        self.add_outcomes(&OutcomeReport::default()).await
    }
}
