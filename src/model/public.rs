//! A sale as anyone may read it.

use std::num::NonZeroU32;

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Access, Availability, Currency, ItemId, RoomPace, SaleId, State, Timestamp,
    schema::{Amount, Positive, Units},
};

#[derive(Serialize, ToSchema)]
pub struct PublicSale<'a> {
    pub id: &'a SaleId,
    pub state: State,
    pub name: &'a str,
    pub currency: &'a Currency,
    pub starts_at: Timestamp,
    pub ends_at: Timestamp,
    pub payment_window_s: u32,
    #[schema(value_type = Positive)]
    pub limit_per_buyer: u32,
    pub access: Access,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub room: Option<RoomPace>,
    pub require_address: bool,
    pub rehearsal: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login_url: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkout_url: Option<&'a str>,
    pub items: Vec<PublicItem<'a>>,
}

// Each field is listed, so that a new field of `Item` is private by default.
#[derive(Serialize, ToSchema)]
pub struct PublicItem<'a> {
    pub id: &'a ItemId,
    pub name: &'a str,
    #[schema(value_type = Amount)]
    pub price: u64,
    /// The opening stock, only where the sale has `show_stock`. Orders and adjustments do not change it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Units>)]
    pub stock: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Positive>)]
    pub limit_per_buyer: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_url: Option<&'a str>,
    pub availability: Availability,
}
