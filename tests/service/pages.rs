//! How the embedded pages are served, and the fleet's outcome counts that the console draws.

use std::collections::BTreeMap;
use std::io::Read;

use flate2::read::GzDecoder;
use reqwest::{Method, Url};

use crate::support::*;

/// Fetches a page and, in turn, every file that it names. Gives each file's compressed size.
async fn crawl(page: String) -> BTreeMap<Url, usize> {
    let client = client();
    let mut sizes = BTreeMap::new();
    let mut wanted = vec![Url::parse(&page).unwrap()];
    while let Some(url) = wanted.pop() {
        if sizes.contains_key(&url) {
            continue;
        }
        let plain = Call::new(&client, Method::GET, url.as_str()).await.expect(200);
        if url.path().starts_with("/assets/") {
            assert_eq!(plain.headers["cache-control"], "public, max-age=31536000, immutable");
        }
        let response = client.get(url.clone()).header("Accept-Encoding", "br, gzip;q=0.8").send().await.unwrap();
        assert_eq!(response.headers()["content-encoding"], "gzip");
        let (gzipped, mut text) = (response.bytes().await.unwrap(), String::new());
        GzDecoder::new(&gzipped[..]).read_to_string(&mut text).unwrap();
        assert_eq!(text, plain.text);

        let quoted = text.lines().filter(|line| !line.contains("@import") && !line.contains("import("));
        let names = quoted.flat_map(|line| line.split('"').skip(1).step_by(2));
        let files = names.filter(|name| [".js", ".css", ".svg"].iter().any(|ending| name.ends_with(ending)));
        wanted.extend(files.map(|name| url.join(name).unwrap()));
        sizes.insert(url, gzipped.len());
    }
    sizes
}

#[tokio::test]
async fn every_file_of_every_page_is_embedded_and_the_storefront_is_small() {
    let fleet = Fleet::start(1).await;
    let has = |files: &BTreeMap<Url, usize>, name: &str| files.keys().any(|url| url.path().ends_with(name));
    assert!(has(&crawl(format!("{}/", fleet[0].admin_url)).await, "console/chart.js"));
    assert!(has(&crawl(format!("{}/docs", fleet[0].admin_url)).await, "docs/schema.js"));

    let storefront = crawl(format!("{}/sales/spring", fleet[0].url)).await;
    assert!(has(&storefront, "storefront/buy.js"));
    let size: usize = storefront.values().sum();
    println!("the storefront is {size} bytes compressed, in {} files", storefront.len());
    assert!(size < 50_000);
}

#[tokio::test]
async fn the_storefront_can_be_cached_and_revalidated() {
    let fleet = Fleet::start(2).await;
    let page = fleet[0].get("/sales/spring").header("Accept-Encoding", "gzip;q=0").await.expect(200);
    assert_eq!(page.headers["cache-control"], "public, max-age=60");
    assert_eq!(page.headers["vary"], "Accept-Encoding");
    assert!(!page.headers.contains_key("set-cookie") && !page.headers.contains_key("content-encoding"));
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));

    let tag = page.headers["etag"].to_str().unwrap();
    let again = |tags: &str| fleet[1].get("/sales/spring").header("If-None-Match", tags);
    for tags in [tag, tag.trim_start_matches("W/"), &format!("\"other\", {tag}")] {
        let unchanged = again(tags).await.expect(304);
        assert_eq!((unchanged.headers["etag"].to_str().unwrap(), unchanged.text.as_str()), (tag, ""));
    }
    again("\"other\"").await.expect(200);
    fleet[0].request(Method::HEAD, "/sales/spring").await.expect(200);

    let of_another_version = fleet[0].get("/assets/0000/storefront/main.js").await.expect(200);
    assert_eq!(of_another_version.headers["cache-control"], "no-store");
    for private in ["/", "/docs", "/assets/0000/console/main.js"] {
        fleet[0].get(private).await.expect(404);
    }
}

#[tokio::test]
async fn storefront_accepts_a_trailing_slash() {
    let fleet = Fleet::start(1).await;
    let files = crawl(format!("{}/sales/spring/", fleet[0].url)).await;
    assert!(files.keys().any(|url| url.path().ends_with("storefront/main.js")));
}

#[tokio::test]
async fn storefront_rejects_an_invalid_sale_id() {
    let fleet = Fleet::start(1).await;
    for sale_id in ["", "..%2Fv1%2Fsales%2Fdrop", "a%20b", "a/b", "a//", &"a".repeat(65)] {
        fleet[0].get(&format!("/sales/{sale_id}")).await.refused(404, "not_found");
    }
}

#[tokio::test]
async fn any_replica_counts_the_outcomes_of_the_whole_fleet() {
    let fleet = Fleet::start(2).await;
    fleet.open_sale("s", sale(3)).await;
    fleet[0].admin_port(Method::GET, "/admin/v1/outcomes").await.refused(401, "unauthenticated");
    for (buyers, expected) in [(0..10, 10), (10..16, 16)] {
        let answers = fleet.crowd("s", buyers).await;
        assert!(answers.iter().any(|answer| answer.code() == "sold_out"));
        eventually("both replicas' answers to be counted once", async || {
            let counts = fleet[0].admin_get("/outcomes").bearer(READ_KEY).await.expect(200)["outcomes"].clone();
            let count = |outcome: &str| counts[outcome].as_u64().unwrap_or(0);
            count("created") + count("queued") == 3 && count("sold_out") + count("unavailable") == expected - 3
        })
        .await;
    }
    fleet.close("s").await;
}
