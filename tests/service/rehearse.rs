//! `rehearse`: the crowd against real replicas, by each way in.

use nix::{sys::signal::kill, unistd::Pid};

use crate::{
    cli::{command, finish, operator, run},
    support::*,
};

const QUICK: [&str; 7] = ["rehearse", "s", "--json", "--rate", "500", "--payment-window-s", "2"];

async fn sales(fleet: &Fleet) -> Vec<Value> {
    fleet[0].admin_get("/sales").await["data"].as_array().unwrap().iter().map(|sale| sale["id"].clone()).collect()
}

#[tokio::test]
async fn a_crowd_buys_pays_and_abandons_in_a_copy_and_the_sale_is_untouched() {
    let fleet = Fleet::start(2).await;
    fleet.open_sale("s", merged(sale(40), json!({"starts_at": "2089-01-01T00:00:00Z", "require_address": true}))).await;
    let own = ["--buyers=200", "--abandon=30", "--pay-late=0", "--keep"];
    let doors = ["--public-url", &fleet[0].url, "--public-url", &fleet[1].url];
    let report = run(&operator(&fleet), &[&QUICK[..], &own, &doors].concat()).await.succeeded().json();

    let (outcomes, payments) = (&report["purchases"]["outcomes"], &report["payments"]);
    let count = |value: &Value| value.as_i64().unwrap();
    assert_eq!(report["purchases"]["buyers"], 200);
    assert!(count(&outcomes["ordered"]["buyers"]) >= 40 && count(&outcomes["sold_out"]["buyers"]) > 0, "{report}");
    assert!(count(&payments["paid"]) > 0 && count(&payments["abandoned"]) > 0, "{report}");
    let copy = report["sale"].as_str().unwrap();
    let rows = |status| format!("SELECT COUNT(*) FROM orders WHERE sale_id = '{copy}' AND status = '{status}'");
    assert_eq!(fleet.stores.count(&rows("paid")).await, payments["paid"]);
    assert_eq!(
        fleet.stores.count(&rows("expired")).await,
        count(&payments["abandoned"]) + count(&payments["refund_due"])
    );
    assert_eq!(fleet[0].admin_get(&format!("/sales/{copy}")).await["rehearsal"], true);
    assert_eq!(fleet.stores.count("SELECT COUNT(*) FROM orders WHERE sale_id = 's'").await, 0);
}

#[tokio::test]
async fn a_restricted_sale_is_rehearsed_through_its_room_or_with_the_shops_passes() {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", merged(sale(10), json!({"access": "room", "room": {"admit_per_s": 200}}))).await;
    let (shell, all_pay) = (operator(&fleet), [&QUICK[..], &["--buyers=25", "--abandon=0", "--pay-late=0"]].concat());
    let by_room = [&all_pay[..], &["--public-url", &fleet[0].url]].concat();
    let (by_room, by_pass) = tokio::join!(run(&shell, &by_room), run(&shell, &all_pay));
    for (ran, refusal) in [(by_room, "line_closed"), (by_pass, "sold_out")] {
        let report = ran.succeeded().json();
        assert_eq!(report["stock"]["items"][0]["paid"], 10, "{report}");
        assert!(report["purchases"]["outcomes"][refusal].is_object(), "{report}");
    }
    assert_eq!(sales(&fleet).await, ["s"]);
}

#[tokio::test]
async fn a_rehearsal_that_fails_or_is_interrupted_says_so_and_leaves_no_copy() {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(5)).await;
    let shell = operator(&fleet).set("auth.buyer_secret", "not the deployment's");
    let ran = run(&shell, &[&QUICK[..], &["--buyers=5", "--public-url", &fleet[0].url]].concat()).await;
    assert_eq!(ran.failed("crowd_answered").json()["purchases"]["outcomes"]["unauthenticated"]["buyers"], 5);

    let slow = command(&shell, &["rehearse", "s", "--rate=1"]).spawn().unwrap();
    eventually("the copy", async || sales(&fleet).await.len() == 2).await;
    kill(Pid::from_raw(slow.id().unwrap() as i32), Signal::SIGINT).unwrap();
    finish(slow).await.failed("interrupted");
    assert_eq!(sales(&fleet).await, ["s"]);
}
