//! The blocklist. Every change to who is blocked moves its revision in the same transaction.

use super::{
    Lane, Mysql,
    sql::{Fields, Literal, NOW_MS, Statements},
};
use crate::model::{Block, BlockKind, Blocked, BuyerId, Unavailable};

/// Every replica holds all of it, and reads it again at each change.
pub const MAX_BLOCKS: usize = 100_000;

fn matches(blocked: &Blocked) -> String {
    format!("kind = '{}' AND value = {}", blocked.kind().as_str(), blocked.value().as_str().sql())
}

impl Mysql {
    pub async fn blocklist_revision(&self) -> Result<u64, Unavailable> {
        let sql = "SELECT revision FROM blocklist_revision".into();
        Ok(self.query(Lane::Background, sql, Fields::get).await?.pop().unwrap_or(0))
    }

    pub async fn all_blocked(&self) -> Result<Vec<Blocked>, Unavailable> {
        let read = |fields: &mut Fields| {
            let kind = if fields.get()? { BlockKind::Buyers } else { BlockKind::Addresses };
            Blocked::parse(kind, &fields.get::<String>()?).ok()
        };
        self.query(Lane::Background, "SELECT kind = 'buyers', value FROM blocklist".into(), read).await
    }

    pub async fn blocks(&self, kind: BlockKind, after: &str, limit: usize) -> Result<Vec<Block>, Unavailable> {
        let clause = format!("kind = '{}' AND value > {} ORDER BY value LIMIT {limit}", kind.as_str(), after.sql());
        self.select_blocks(kind, clause).await
    }

    pub async fn block(&self, blocked: &Blocked) -> Result<Option<Block>, Unavailable> {
        Ok(self.select_blocks(blocked.kind(), matches(blocked)).await?.pop())
    }

    async fn select_blocks(&self, kind: BlockKind, clause: String) -> Result<Vec<Block>, Unavailable> {
        let read = |fields: &mut Fields| {
            Some(Block { kind, value: fields.get()?, reason: fields.get()?, created_at: fields.time()? })
        };
        self.query(Lane::Admin, format!("SELECT value, reason, created_at_ms FROM blocklist WHERE {clause}"), read)
            .await
    }

    /// Adds the entry unless the list is full. One that is there keeps its time, and its reason if none is given.
    pub async fn add_block(&self, blocked: &Blocked, reason: Option<&str>) -> Result<(), Unavailable> {
        let (kind, value, reason) = (blocked.kind().as_str(), blocked.value(), reason.sql());
        self.change_blocklist(&[
            format!(
                "INSERT IGNORE INTO blocklist SELECT '{kind}', {}, NULL, {NOW_MS} \
                 FROM (SELECT COUNT(*) AS size FROM blocklist) AS held WHERE size < {MAX_BLOCKS}",
                value.as_str().sql()
            ),
            format!("UPDATE blocklist SET reason = COALESCE({reason}, reason) WHERE {}", matches(blocked)),
        ])
        .await
    }

    pub async fn remove_block(&self, blocked: &Blocked) -> Result<(), Unavailable> {
        self.change_blocklist(&[format!("DELETE FROM blocklist WHERE {}", matches(blocked))]).await
    }

    pub async fn clear_block_reason(&self, buyer: &BuyerId) -> Result<(), Unavailable> {
        let sql = format!("UPDATE blocklist SET reason = NULL WHERE kind = 'buyers' AND value = {}", buyer.sql());
        self.session(Lane::Writes).await?.execute(sql).await.map(drop)
    }

    /// Passes each reason that has an `@` to `redact`, and stores the result, if there is one.
    pub async fn redact_block_reasons(&self, redact: impl Fn(&str) -> Option<String>) -> Result<(), Unavailable> {
        let build_update = |fields: &mut Fields| {
            let [kind, value, reason]: [String; 3] = [fields.get()?, fields.get()?, fields.get()?];
            // Comparing the old reason keeps one that an operator has written since.
            Some(redact(&reason).map(|redacted| {
                let [redacted, value, reason] = [&redacted, &value, &reason].map(|text| text.as_str().sql());
                format!(
                    "UPDATE blocklist SET reason = {redacted} \
                     WHERE kind = '{kind}' AND value = {value} AND CAST(reason AS BINARY) = {reason}"
                )
            }))
        };
        let sql = "SELECT kind, value, reason FROM blocklist WHERE reason LIKE '%@%'";
        for update in self.query(Lane::Admin, sql.into(), build_update).await?.into_iter().flatten() {
            self.session(Lane::Writes).await?.execute(update).await?;
        }
        Ok(())
    }

    async fn change_blocklist(&self, changes: &[String]) -> Result<(), Unavailable> {
        let mut statements = Statements::default();
        statements.add("START TRANSACTION").add("UPDATE blocklist_revision SET revision = revision + 1");
        changes.iter().fold(&mut statements, Statements::add).add("COMMIT");
        self.session(Lane::Admin).await?.finish(&statements).await
    }
}
