//! Whether a purchase may enter a restricted sale, and the passes that the shop hands out itself.

use std::time::Duration;

use super::Shop;
use crate::{
    guard::Pass,
    model::{Access, Code, IssuedPass, Offer, Order, PassBody, Problem, SaleId, Timestamp},
};

const DEFAULT_TTL_S: u32 = 600;

impl Shop {
    /// The id of the pass that this order would spend, if the sale asks for one.
    pub(super) async fn check_pass(
        &self,
        offer: &Offer,
        order: &Order,
        pass: Option<&[u8]>,
        now: Timestamp,
    ) -> Result<Option<u64>, Problem> {
        if offer.sale.spec.access == Access::Open {
            return Ok(None);
        }
        let refused = |detail| Problem::new(Code::PassRequired, detail);
        let text = pass.ok_or_else(|| refused("Purchase-Pass: this sale needs one"))?;
        let room = self.rooms.find(&offer.sale).await?;
        match Pass::open(&room.seal, &order.buyer, text) {
            None => Err(refused("Purchase-Pass: it is not a pass of this buyer for this sale")),
            Some(Pass::Room { item, .. }) if order.basket.lines().iter().any(|line| line.item != item) => {
                Err(refused("Purchase-Pass: it is good only for the item that was waited for"))
            }
            Some(Pass::Room { id, until, .. }) if room.clock(now) < until => Ok(Some(id)),
            Some(Pass::Shop { id, expires_at }) if now < expires_at => Ok(Some(id)),
            Some(_) => Err(refused("Purchase-Pass: it has expired")),
        }
    }

    /// Nothing is stored: the pass is only a signature until an order spends it.
    pub async fn issue_pass(&self, sale: &SaleId, body: PassBody, now: Timestamp) -> Result<IssuedPass, Problem> {
        let offer = self.cache.find(sale).await?.offer();
        if offer.sale.spec.access == Access::Open {
            return Err(Problem::invalid("access", "this sale is open to all and takes no passes"));
        }
        let ttl_s = body.ttl_s.or(offer.sale.spec.room.map(|room| room.pass_ttl_s)).map_or(DEFAULT_TTL_S, u32::from);
        let expires_at = now + Duration::from_secs(ttl_s.into());
        let room = self.rooms.find(&offer.sale).await?;
        Ok(IssuedPass { pass: Pass::from_shop(expires_at).close(&room.seal, &body.buyer), expires_at })
    }
}
