//! The storefront, the console and the API reference: static files in the binary, which touch no store.
//!
//! Scripts and styles are served under one fingerprint of them all, so that their relative imports need no build step.

mod file;

use std::sync::LazyLock;

use actix_web::{dev::RequestHead, http::header};
use foldhash::HashMap;
use xxhash_rust::xxh3::Xxh3;

use super::{
    answer::{Answer, no_route},
    openapi,
};
use crate::model::SaleId;
use file::File;

macro_rules! embed {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!($path))),*] };
}

const STOREFRONT: &[(&str, &str)] = embed![
    "shared/base.css",
    "shared/dialog.js",
    "shared/dom.js",
    "shared/format.js",
    "shared/icon.svg",
    "storefront/buy.js",
    "storefront/items.js",
    "storefront/main.js",
    "storefront/panel.js",
    "storefront/session.js",
    "storefront/style.css",
];

/// What the admin port serves besides.
const ADMIN: &[(&str, &str)] = embed![
    "console/api.js",
    "console/blocklist.js",
    "console/chart.js",
    "console/components.js",
    "console/editor.js",
    "console/health.js",
    "console/main.js",
    "console/order.js",
    "console/orders.js",
    "console/overview.js",
    "console/refunds.js",
    "console/sale.js",
    "console/sales.js",
    "console/style.css",
    "docs/main.js",
    "docs/schema.js",
    "docs/style.css",
    "shared/admin.css",
];

/// Long enough to absorb a crowd's reloading, short enough for an upgrade to arrive.
const A_MINUTE: &str = "public, max-age=60";
const FOR_EVER: &str = "public, max-age=31536000, immutable";

static PUBLIC_ASSETS: LazyLock<Assets> = LazyLock::new(|| Assets::new(STOREFRONT));
static ADMIN_ASSETS: LazyLock<Assets> = LazyLock::new(|| Assets::new(&[STOREFRONT, ADMIN].concat()));

const SALE_HTML: &str = include_str!("storefront/index.html");

static SALE: LazyLock<File> = LazyLock::new(|| PUBLIC_ASSETS.page(SALE_HTML, A_MINUTE));
/// Relative URLs resolve one directory deeper under `/sales/{sale}/`.
static SALE_WITH_TRAILING_SLASH: LazyLock<File> =
    LazyLock::new(|| PUBLIC_ASSETS.page(&SALE_HTML.replace("\"../", "\"../../"), A_MINUTE));
static MODULE: LazyLock<File> = LazyLock::new(|| File::new("buy.js", include_str!("storefront/buy.js"), A_MINUTE));
static CONSOLE: LazyLock<File> = LazyLock::new(|| ADMIN_ASSETS.page(include_str!("console/index.html"), "no-cache"));
static DOCS: LazyLock<File> = LazyLock::new(|| ADMIN_ASSETS.page(include_str!("docs/index.html"), "no-cache"));
static OPENAPI: LazyLock<File> =
    LazyLock::new(|| File::new("openapi.json", openapi::document().to_string().leak(), "no-cache"));

/// The storefront and the buying module.
pub fn public(head: &RequestHead) -> Answer {
    let path = head.uri.path();
    if let Some(rest) = path.strip_prefix("/sales/") {
        let (sale_id, page) =
            rest.strip_suffix('/').map_or((rest, &SALE), |sale_id| (sale_id, &SALE_WITH_TRAILING_SLASH));
        // A cache that normalizes paths would store the page under another resource's key for a dot segment or `%2F`.
        let is_valid = sale_id.parse::<SaleId>().is_ok() && !matches!(sale_id, "." | "..");
        return if is_valid { Ok(page.answer(head)) } else { Err(no_route()) };
    }
    if path == "/buy.js" { Ok(MODULE.answer(head)) } else { PUBLIC_ASSETS.answer(head) }
}

/// The console and the API reference. They hold no data, so they need no key.
pub fn admin(head: &RequestHead) -> Answer {
    match head.uri.path() {
        "/" => Ok(CONSOLE.answer(head)),
        "/docs" => Ok(DOCS.answer(head)),
        "/openapi.json" => Ok(OPENAPI.answer(head)),
        _ => ADMIN_ASSETS.answer(head),
    }
}

/// The files that one port's pages load.
struct Assets {
    fingerprint: String,
    files: HashMap<&'static str, File>,
}

impl Assets {
    fn new(sources: &[(&'static str, &'static str)]) -> Self {
        let mut hash = Xxh3::new();
        for (path, text) in sources {
            hash.update(path.as_bytes());
            hash.update(text.as_bytes());
        }
        let files = sources.iter().map(|&(path, text)| (path, File::new(path, text, FOR_EVER))).collect();
        Self { fingerprint: format!("{:016x}", hash.digest()), files }
    }

    fn page(&self, html: &str, cache_control: &'static str) -> File {
        File::new("index.html", html.replace("FINGERPRINT", &self.fingerprint).leak(), cache_control)
    }

    fn answer(&self, head: &RequestHead) -> Answer {
        let asked = head.uri.path().strip_prefix("/assets/").and_then(|rest| rest.split_once('/'));
        let (fingerprint, path) = asked.ok_or_else(no_route)?;
        if !fingerprint.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err(no_route());
        }
        let mut response = self.files.get(path).ok_or_else(no_route)?.answer(head);
        if fingerprint != self.fingerprint {
            // During an upgrade a page asks replicas of another version. Their file serves it better than a 404, but
            // no cache may keep it under this name.
            response.headers_mut().insert(header::CACHE_CONTROL, header::HeaderValue::from_static("no-store"));
        }
        Ok(response)
    }
}
