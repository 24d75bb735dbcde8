//! Blocking and unblocking. A change holds on this replica when it returns, and on the others at their next look.

use super::Shop;
use crate::{
    model::{Block, BlockKind, Blocked, Code, Page, Paging, Problem},
    mysql::MAX_BLOCKS,
};

impl Shop {
    pub async fn blocks(&self, kind: BlockKind, paging: &Paging) -> Result<Page<Block>, Problem> {
        let (after, limit) = (paging.after.as_deref().unwrap_or_default(), paging.limit()?);
        Ok(Page::of(self.stores.mysql.blocks(kind, after, limit + 1).await?, limit, |block| block.value.clone()))
    }

    pub async fn find_block(&self, blocked: &Blocked) -> Result<Block, Problem> {
        let block = self.stores.mysql.block(blocked).await?;
        block.ok_or_else(|| Problem::new(Code::BlockNotFound, "the blocklist has no such entry"))
    }

    pub async fn block(&self, blocked: &Blocked, reason: Option<&str>) -> Result<Block, Problem> {
        self.stores.mysql.add_block(blocked, reason).await?;
        self.guard.reread_blocklist().await;
        self.stores.mysql.block(blocked).await?.ok_or_else(|| {
            Problem::new(Code::TooLarge, format!("the blocklist holds at most {MAX_BLOCKS} entries; remove some"))
        })
    }

    pub async fn unblock(&self, blocked: &Blocked) -> Result<(), Problem> {
        self.stores.mysql.remove_block(blocked).await?;
        self.guard.reread_blocklist().await;
        Ok(())
    }
}
